#include "tests/fuzz/reading.h"

#include "proto/frame.h"
#include "tests/fuzz/digest.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/use.h"

#include <fcntl.h>

/* A small file may rightly unfold into much, which would only slow the search. */
enum {
    EVENTS_MAX = 1000,
    WORK_BYTES_MAX = 4 << 20,
};

static struct batch_builder *builder;

static void make_frame(void)
{
    uint32_t count = batch_builder_count(builder);
    if (count > 0) {
        g_autoptr(GByteArray) frame = g_byte_array_new();
        frame_encode(frame, &(struct frame_name){0}, builder);
        struct batch *batch = use_frame(frame->data, frame->len);
        REQUIRE(batch->count == count);
        use_for_import(batch);
    }
}

static bool add_event(void *context, struct event *event, struct error *err)
{
    struct reading *reading = context;
    if (reading->intake.events == EVENTS_MAX || reading->intake.work_bytes > WORK_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "that is enough");
    }
    REQUIRE(intake_take(&reading->intake, event, err));
    reading->digest = digest_add(reading->digest, digest_event(event));
    if (reading->makes_frames) {
        if (batch_builder_is_full(builder)) {
            make_frame();
        }
        batch_builder_add(builder, event);
    }
    return true;
}

void reading_begin(struct reading *reading, bool makes_frames)
{
    static const atomic_bool never;
    if (builder == NULL) {
        builder = batch_builder_new();
    }
    *reading = (struct reading){
        .sink = {add_event, reading, &reading->intake.skips},
        .intake.is_abandoned = &never,
        .makes_frames = makes_frames,
    };
}

void reading_end(struct reading *reading, bool is_read)
{
    reading->is_read = is_read;
    REQUIRE(is_read || (reading->err.code != ERROR_NONE && reading->err.message[0] != '\0'));
    make_frame();
    intake_clear(&reading->intake);
}

void reading_require_same(const struct reading *first, const struct reading *second)
{
    REQUIRE_OK(first->is_read || !second->is_read, first->err);
    REQUIRE_OK(second->is_read || !first->is_read, second->err);
    if (first->is_read) {
        REQUIRE(first->intake.events == second->intake.events);
        REQUIRE(first->intake.skips.total == second->intake.skips.total);
        REQUIRE(first->digest == second->digest);
    }
}

struct read_options reading_options(struct text file)
{
    static const int64_t times_ns[] = {FUZZ_NOW_NS, FUZZ_NOW_NS, 0, INT64_MIN, INT64_MAX};
    static int scratch_fd = -1;
    if (scratch_fd < 0) {
        scratch_fd = open(fuzz_directory(), O_RDONLY | O_DIRECTORY);
    }
    bool has_at = file.size % 3 == 0;
    return (struct read_options){
        .at_ns = has_at ? times_ns[file.size % G_N_ELEMENTS(times_ns)] : FUZZ_NOW_NS,
        .has_at = has_at,
        .is_format_named = file.size % 2 == 0,
        .scratch = {scratch_fd, 64 << 20},
    };
}
