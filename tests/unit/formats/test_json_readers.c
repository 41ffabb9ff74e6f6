#include "common/formats/chrome/reader.h"

#include "common/formats/otlp/reader.h"
#include "proto/frame.h"
#include "tests/unit/formats/pieces.h"

static const char trace[] =
    "{\"otherData\":{\"version\":\"Tailrace 1\"},\"baseTimeNanoseconds\":5,\"traceEvents\":[\n"
    "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"args\":{\"tailrace.labels\":{\"a\":\"b\"}}"
    "},"
    "{\"ph\":\"E\",\"pid\":1,\"tid\":2,\"ts\":12.5,\"args\":{\"a\":[1,{\"b\":\"\\u00e9\"}]}},\n"
    "{\"ph\":\"B\",\"name\":\"span\",\"pid\":1,\"tid\":2,\"ts\":1e1,\"args\":{\"n\":null}},\n"
    "{\"ph\":\"b\",\"name\":\"job\",\"ts\":3,\"id2\":{\"local\":\"0x1\"},\"scope\":\"s\"},\n"
    "{\"ph\":\"i\",\"ts\":4,\"args\":{\"tailrace.stack\":[\"f\"],\"tailrace.kind\":\"sample\"}},\n"
    "{\"ph\":\"C\",\"name\":\"c\",\"ts\":4,\"args\":{\"x\":1},\"tailrace.args\":{\"y\":true}}]}";

static const char request[] =
    "{\"resourceSpans\":[{\"resource\":{\"attributes\":[{\"key\":\"k\",\"value\":{\"intValue\":1}}]"
    "},"
    "\"scopeSpans\":[{\"spans\":[{\"name\":\"span\",\"spanId\":\"00f067aa0ba902b7\",\"kind\":2,"
    "\"startTimeUnixNano\":\"7\",\"links\":[{}],\"events\":[{\"name\":\"e\",\"attributes\":[{"
    "\"value\":{\"arrayValue\":{\"values\":[{\"bytesValue\":\"AA==\"}]}}}]}]}]}]}]}\n"
    "{\"resourceMetrics\":[{\"scopeMetrics\":[{\"metrics\":[{\"name\":\"h\",\"histogram\":{"
    "\"dataPoints\":[{\"count\":2,\"sum\":1.5}]}}]}]}]}";

struct seen {
    GString *names;
    struct batch_builder *builder;
};

static bool add_event(void *context, struct event *event, struct error *err G_GNUC_UNUSED)
{
    struct seen *seen = context;
    batch_builder_add(seen->builder, event);
    text_append_printable(seen->names, event->name);
    g_string_append_c(seen->names, ' ');
    return true;
}

static void check_that_the_store_takes(struct batch_builder *builder)
{
    g_autoptr(GByteArray) frame = g_byte_array_new();
    struct batch *batch = batch_new();
    struct error err;
    (void)frame_encode(frame, &(struct frame_name){0}, builder);
    CHECK(frame_decode(frame->data, frame->len, batch, &err));
    batch_free(batch);
}

/* Returns the events' names, and then any error without its place. */
static char *read_names(file_reader *read, const char *file, size_t most_bytes,
                        struct batch_builder *builder)
{
    struct pieces pieces = {text_of(file), most_bytes, NULL};
    struct source source = {.next = next_piece, .context = &pieces};
    struct seen seen = {g_string_new(NULL), builder};
    struct skips skips = {0};
    struct error err;
    if (!read(&source, &(struct read_options){0}, &(struct event_sink){add_event, &seen, &skips},
              &err)) {
        g_string_append(seen.names, strrchr(err.message, ':') != NULL ? strrchr(err.message, ':')
                                                                      : err.message);
    }
    if (batch_builder_count(builder) > 0) {
        check_that_the_store_takes(builder);
    }
    g_free(pieces.copy);
    return g_string_free(seen.names, FALSE);
}

static void check_damaged_copies(file_reader *read, const char *file, const char *names)
{
    struct batch_builder *builder = batch_builder_new();
    for (int round = 0; round < 1500; round++) {
        g_autofree char *copy = g_strdup(file);
        for (int change = 0; change < round % 3; change++) {
            copy[sample_below(strlen(file))] = file[sample_below(strlen(file))];
        }
        g_autofree char *whole = read_names(read, copy, SIZE_MAX, builder);
        g_autofree char *split = read_names(read, copy, 1 + sample_below(30), builder);
        CHECK_STRING(split, whole);
        CHECK(round % 3 != 0 || strcmp(whole, names) == 0);
    }
    batch_builder_free(builder);
}

TEST(a_trace_reads_alike_wherever_its_pieces_end_and_damage_makes_no_bad_event)
{
    check_damaged_copies(chrome_read, trace, " c.x span job ");
}

TEST(so_does_otlp_in_json)
{
    check_damaged_copies(otlp_read_json, request, "span e h.count h.sum ");
}
