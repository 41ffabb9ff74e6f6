#include "common/formats/ndjson.h"

#include "common/base/units.h"
#include "common/formats/event_reader.h"
#include "proto/batch_builder.h"

enum {
    LINE_VALUES_MAX = 1 << 19,
    EXCERPT_CHARACTERS = 24,
};

struct ndjson {
    struct json_tree *tree;
    struct event_reader *events;
};

struct ndjson *ndjson_new(void)
{
    struct ndjson *reader = g_new(struct ndjson, 1);
    *reader = (struct ndjson){json_tree_new(LINE_VALUES_MAX), event_reader_new()};
    return reader;
}

void ndjson_free(struct ndjson *reader)
{
    if (reader != NULL) {
        json_tree_free(reader->tree);
        event_reader_free(reader->events);
        g_free(reader);
    }
}

static bool check_event(const struct event *event, struct error *err)
{
    if (event->kind == EVENT_SPAN && !event->has_dur) {
        return error_set(err, ERROR_INVALID, "a span needs a 'dur', like \"dur\":\"1.5ms\"");
    }
    if (event->kind == EVENT_COUNTER && event->value.type == VALUE_NONE) {
        return error_set(err, ERROR_INVALID, "a counter needs a 'value'");
    }
    if (event->kind == EVENT_LOSS && (event->value.type != VALUE_INT || event->value.integer < 0)) {
        return error_set(err, ERROR_INVALID,
                         "a loss needs a 'value', the integer count of lost events, 0 or more");
    }
    size_t bytes = batch_event_bytes(event);
    if (bytes > BATCH_EVENT_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "the event takes %s to store, and the limit is %s",
                         units_format_size(bytes).text,
                         units_format_size(BATCH_EVENT_BYTES_MAX).text);
    }
    return true;
}

/* A line that does not even start as JSON is from another kind of file, which its start shows. */
static void explain_foreign_line(struct text line, struct error *err)
{
    while (g_ascii_isspace(line.data[0])) {
        line = (struct text){line.data + 1, line.size - 1};
    }
    if (line.data[0] == '{' || line.data[0] == '[' ||
        !g_str_has_prefix(err->message, "not valid JSON")) {
        return;
    }
    g_autofree char *start =
        g_utf8_make_valid(line.data, (gssize)MIN(line.size, 4 * EXCERPT_CHARACTERS));
    g_autofree char *excerpt =
        g_utf8_substring(start, 0, MIN(g_utf8_strlen(start, -1), EXCERPT_CHARACTERS));
    error_set(
        err, ERROR_INVALID,
        "not valid JSON: it starts with '%s'; write one event a line, like {\"name\":\"deploy\"}",
        excerpt);
}

static bool read_event(struct ndjson *reader, struct text line, int64_t now_ns, struct event *event,
                       struct error *err)
{
    const struct json_node *root = json_tree_read(reader->tree, line, err);
    if (root == NULL) {
        explain_foreign_line(line, err);
        return false;
    }
    if (root->type != JSON_OBJECT) {
        return error_set(err, ERROR_INVALID,
                         "not a JSON object; write one event a line, like {\"name\":\"deploy\"}%s",
                         root->type == JSON_ARRAY ? ", with no array around them" : "");
    }
    return event_reader_read(reader->events, root, now_ns, event, err) && check_event(event, err);
}

static struct text trim(struct text line)
{
    static const char bom[] = "\xEF\xBB\xBF";
    if (line.size >= strlen(bom) && memcmp(line.data, bom, strlen(bom)) == 0) {
        line = (struct text){line.data + strlen(bom), line.size - strlen(bom)};
    }
    while (line.size > 0 && g_ascii_isspace(line.data[line.size - 1])) {
        line.size--;
    }
    return line;
}

enum ndjson_result ndjson_read_line(struct ndjson *reader, struct text line, int64_t now_ns,
                                    struct event *event, struct error *err)
{
    line = trim(line);
    if (line.size == 0) {
        return NDJSON_BLANK;
    }
    return read_event(reader, line, now_ns, event, err) ? NDJSON_EVENT : NDJSON_BAD;
}
