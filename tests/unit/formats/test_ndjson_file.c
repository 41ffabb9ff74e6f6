#include "common/formats/ndjson_file.h"

#include "common/formats/event_json.h"
#include "common/formats/lines.h"
#include "tests/unit/formats/pieces.h"

static bool add_name(void *context, struct event *event, struct error *err G_GNUC_UNUSED)
{
    g_string_append_len(context, event->name.data, (gssize)event->name.size);
    return true;
}

/* Returns the events' names, and then any error. */
static char *read_names(const char *file, size_t most_bytes)
{
    struct pieces pieces = {text_of(file), most_bytes, NULL};
    struct source source = {.next = next_piece, .context = &pieces};
    GString *names = g_string_new(NULL);
    struct event_sink sink = {.add = add_name, .context = names};
    struct error err;
    if (!ndjson_read_file(&source, &(struct read_options){0}, &sink, &err)) {
        g_string_append_printf(names, " %s", err.message);
    }
    g_free(pieces.copy);
    return g_string_free(names, FALSE);
}

TEST(lines_are_numbered_alike_whatever_ends_them_and_wherever_pieces_end)
{
    static const char *const ends[] = {"\n", "\r\n", "\r"};
    for (int i = 0; i < 600; i++) {
        g_autofree char *good =
            g_strjoin(ends[i % 3], "", "{\"name\":\"a\"}", "", " ", "{\"name\":\"b\"}", NULL);
        g_autofree char *bad = g_strjoin(ends[i % 3], good, "", "{}", "{\"name\":\"c\"}", NULL);
        size_t most_bytes = 1 + sample_below(40);
        g_autofree char *from_good = read_names(good, most_bytes);
        g_autofree char *from_bad = read_names(bad, most_bytes);
        CHECK_STRING(from_good, "ab");
        CHECK_STRING(from_bad, "ab line 7: an event needs a 'name'");
    }
}

TEST(a_value_never_runs_on_into_the_next_line)
{
    static const char *const files[] = {
        "{\"name\":\n\"a\"}",  "{\"name\":\"a\n\"}", "{\"name\":\"a\"} \"\n\"", "1-1",
        "{\"name\":\"a\"},\n", "{\"name\":\"a\"}}",  "{\"name\":\"a\"} -\n1",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *got = read_names(files[i], 100);
        CHECK(g_str_has_prefix(got, " line 1: not valid JSON"));
    }
}

TEST(the_limits_of_a_line_are_named)
{
    g_autofree char *spaces = g_strnfill(LINES_BYTES_MAX + 1, ' ');
    g_autofree char *at_limit = read_names(spaces + 1, 100000);
    g_autofree char *past_limit = read_names(spaces, 100000);
    CHECK_STRING(at_limit, "");
    CHECK_CONTAINS(past_limit, "line 1: the line is longer than the limit of 4MiB");

    g_autoptr(GString) zeros = g_string_new("[");
    while (zeros->len < 2 << 20) {
        g_string_append(zeros, "0,");
    }
    g_autofree char *too_many = read_names(zeros->str, 100000);
    CHECK_CONTAINS(too_many, "more than 524288 values");
}

TEST(the_largest_event_reads_back_though_its_json_is_twelve_times_as_large)
{
    g_autofree char *function = g_strnfill(BATCH_EVENT_BYTES_MAX, '\1');
    struct event_frame frame = {0};
    struct event event = {
        .kind = EVENT_SAMPLE, .name = text_of("a"), .frames = &frame, .frame_count = 1};
    frame.function = (struct text){function, BATCH_EVENT_BYTES_MAX - batch_event_bytes(&event)};

    struct batch_builder *builder = batch_builder_new();
    struct batch *batch = batch_new();
    struct event_json *writer = event_json_new(true);
    g_autoptr(GString) line = g_string_new(NULL);
    batch_builder_add(builder, &event);
    sample_decode(builder, batch);
    event_json_begin(writer, batch);
    event_json_append(writer, 0, line);
    event_json_free(writer);
    batch_free(batch);
    batch_builder_free(builder);

    g_autofree char *got = read_names(line->str, 100000);
    CHECK(line->len > 11 * BATCH_EVENT_BYTES_MAX);
    CHECK_STRING(got, "a");
}
