/* A real store on a directory, without its thread, under a clock that the test sets. Event number
 * n of a rig has the value n and the time n. */
#ifndef TESTS_UNIT_SERVER_RIG_H
#define TESTS_UNIT_SERVER_RIG_H

#include "common/base/clock.h"
#include "server/store/reader.h"
#include "server/store/recover.h"
#include "server/store/verify.h"
#include "server/store/writer.h"
#include "tests/unit/unit.h"

#include <glib/gstdio.h>

#define HOUR_NS (3600 * NS_PER_SECOND)
#define ROOMY ((struct store_limits){1 << 20, HOUR_NS, 1 << 30, 1000 * HOUR_NS})

struct rig {
    const char *path;
    struct store_limits limits;
    int64_t now_ns;
    struct disk *disk;
    struct writer *writer;
    struct writer_door door;
    struct store_sender sender;
    struct frame_name next; /* Of the next new frame. Its tally is the next event's number. */
    size_t padding_bytes;   /* Of an attribute on each event, which resists compression. */
};

static inline void rig_ignore_growth(void *context G_GNUC_UNUSED)
{
}

static inline void rig_ignore_append(struct store_append *append G_GNUC_UNUSED)
{
}

static inline bool rig_try_open(struct rig *rig, struct error *err)
{
    rig->disk = disk_open(rig->path, rig->limits.keep_bytes, err);
    if (rig->disk == NULL || !recover_disk(rig->disk, err)) {
        disk_free(rig->disk);
        return false;
    }
    struct store_options options = {rig->path, rig->limits, rig_ignore_growth, NULL};
    rig->writer = writer_new(rig->disk, &options);
    rig->sender = (struct store_sender){.host = "web1"};
    return true;
}

static inline void rig_open(struct rig *rig)
{
    struct error err = {0};
    bool opened = rig_try_open(rig, &err);
    CHECK_STRING(opened ? "" : err.message, "");
}

static inline struct rig rig_start(struct store_limits limits)
{
    struct rig rig = {
        .path = unit_directory(),
        .limits = limits,
        .now_ns = 1000 * HOUR_NS,
        .next = {.stream = {{1}}, .sequence = 1},
    };
    rig_open(&rig);
    return rig;
}

static inline void rig_stop(struct rig *rig)
{
    writer_close(rig->writer);
    disk_free(rig->disk);
}

static inline void rig_kill(struct rig *rig)
{
    writer_free(rig->writer);
    disk_free(rig->disk);
}

/* A frame that can be sent more than once. */
struct rig_frame {
    GByteArray *data;
    struct store_append append;
};

static inline struct rig_frame rig_frame(struct rig *rig, int count)
{
    struct batch_builder *builder = batch_builder_new();
    char *padding = g_malloc(rig->padding_bytes + 1);
    for (int i = 0; i < count; i++) {
        for (size_t j = 0; j < rig->padding_bytes; j++) {
            padding[j] = (char)g_rand_int_range(unit_random(), '0', 'z');
        }
        struct event_attr attr = {text_of("pad"),
                                  {.type = VALUE_STRING, .string = {padding, rig->padding_bytes}}};
        int64_t number = (int64_t)rig->next.tally + i;
        batch_builder_add(builder, &(struct event){.time_ns = number,
                                                   .kind = EVENT_COUNTER,
                                                   .value = {.type = VALUE_INT, .integer = number},
                                                   .attrs = &attr,
                                                   .attr_count = rig->padding_bytes > 0});
    }
    g_free(padding);
    GByteArray *data = g_byte_array_new();
    frame_encode(data, &rig->next, builder);
    batch_builder_free(builder);
    struct rig_frame frame = {data, {.frame = data->data, .name = rig->next}};
    rig->next.sequence++;
    rig->next.tally += count;
    return frame;
}

/* The append is answered by the next commit. */
static inline void rig_submit(struct rig *rig, struct store_append *append)
{
    append->sender = &rig->sender;
    append->done = rig_ignore_append;
    writer_append(rig->writer, append, rig->now_ns);
}

static inline bool rig_send(struct rig *rig, struct store_append *append)
{
    rig_submit(rig, append);
    writer_commit(rig->writer);
    return append->taken;
}

static inline void rig_store(struct rig *rig, int frames, int events_each)
{
    for (int i = 0; i < frames; i++) {
        struct rig_frame frame = rig_frame(rig, events_each);
        CHECK(rig_send(rig, &frame.append));
        g_byte_array_unref(frame.data);
    }
}

struct reading {
    uint64_t first; /* The position that it began at. */
    uint64_t events;
    uint64_t corrupt;
    uint64_t skipped; /* Counted by loss events of any other cause. */
};

static inline void rig_count_event(struct reading *reading, const struct event *event)
{
    if (event->kind != EVENT_LOSS) {
        CHECK_INT(event->value.integer,
                  reading->first + reading->events + reading->corrupt + reading->skipped);
        reading->events++;
    } else if (text_equal(event->name, text_of("segment_corrupt"))) {
        reading->corrupt += event->value.integer;
    } else {
        reading->skipped += event->value.integer;
    }
}

/* Reads it all, and checks that each event is where the events and losses before it say. */
static inline struct reading rig_read(const struct rig *rig)
{
    struct store_bounds bounds = catalog_bounds(rig->disk->catalog);
    struct reading reading = {.first = bounds.first};
    struct store_reader *reader = reader_new(&rig->disk->catalog, 1);
    struct store_place place = {.position = bounds.first};
    struct store_entry entry;
    struct error err;
    while (store_read(reader, &place, bounds.end, (struct time_range){INT64_MIN, INT64_MAX}, &entry,
                      &err) == STORE_READ_ENTRY) {
        struct batch *batch = store_decode(reader, &entry, BATCH_PARTS_ALL, &err);
        for (uint32_t row = 0; row < batch->count; row++) {
            struct event event;
            batch_read_event(batch, row, &event);
            rig_count_event(&reading, &event);
        }
    }
    store_reader_free(reader);
    CHECK_INT(place.position, bounds.end);
    return reading;
}

struct verdict {
    uint64_t bytes;
    uint64_t events;
    uint64_t lost;
    size_t problems;
};

static inline void rig_add_file(const struct verify_file *file, void *context)
{
    struct verdict *verdict = context;
    verdict->bytes += file->bytes;
    verdict->events += file->events;
    verdict->lost += file->lost_events;
    verdict->problems += file->problem_count;
}

static inline struct verdict rig_verify(const struct rig *rig)
{
    struct verdict verdict = {0};
    struct error err;
    CHECK(verify_store(rig->path, rig_add_file, &verdict, &err));
    return verdict;
}

static inline size_t rig_segment_count(const struct rig *rig)
{
    g_autoptr(GArray) segments = catalog_list_segments(rig->disk->catalog);
    return segments->len;
}

/* The caller frees it. */
static inline char *rig_segment_path(const struct rig *rig, uint64_t first)
{
    return g_strdup_printf("%s/segments/%020" G_GUINT64_FORMAT ".seg", rig->path, first);
}

static inline GBytes *rig_load(const char *path)
{
    char *data = NULL;
    gsize size = 0;
    CHECK(g_file_get_contents(path, &data, &size, NULL));
    return g_bytes_new_take(data, size);
}

static inline void rig_save(const char *path, const void *data, size_t size)
{
    (void)g_unlink(path); /* GLib does not truncate a file that it writes in place. */
    CHECK(g_file_set_contents_full(path, data, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

#endif
