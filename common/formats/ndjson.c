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

static bool check_size(const struct event *event, struct error *err)
{
    size_t bytes = batch_event_bytes(event);
    if (bytes > BATCH_EVENT_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "the event takes %s to store, and the limit is %s",
                         units_format_size(bytes).text,
                         units_format_size(BATCH_EVENT_BYTES_MAX).text);
    }
    return true;
}

static bool starts_as_json(struct text line)
{
    return text_starts_with(line, "{") || text_starts_with(line, "[");
}

/* It is from another kind of file, which its start shows. */
static void refuse_foreign_line(struct text line, struct error *err)
{
    g_autofree char *start =
        g_utf8_make_valid(line.data, (gssize)MIN(line.size, 4 * EXCERPT_CHARACTERS));
    g_autofree char *excerpt =
        g_utf8_substring(start, 0, MIN(g_utf8_strlen(start, -1), EXCERPT_CHARACTERS));
    error_set(
        err, ERROR_INVALID,
        "not valid JSON: it starts with '%s'; write one event a line, like {\"name\":\"deploy\"}",
        excerpt);
}

static void advise(enum json_fault fault, struct text line, struct error *err)
{
    if (fault != JSON_FAULT_OTHER && !starts_as_json(line)) {
        refuse_foreign_line(line, err);
    } else if (fault == JSON_FAULT_CUT_SHORT) {
        g_strlcat(err->message, "; write each object whole on one line", sizeof err->message);
    } else if (fault == JSON_FAULT_SECOND_VALUE) {
        g_strlcat(err->message,
                  "; write one a line (curl's -d drops line breaks, and --data-binary keeps them)",
                  sizeof err->message);
    }
}

static bool read_event(struct ndjson *reader, struct text line, int64_t now_ns, struct event *event,
                       struct error *err)
{
    const struct json_node *root = json_tree_read(reader->tree, line, err);
    if (root == NULL) {
        advise(json_tree_fault(reader->tree), text_trim(line), err);
        return false;
    }
    if (root->type != JSON_OBJECT) {
        return error_set(err, ERROR_INVALID,
                         "not a JSON object; write one event a line, like {\"name\":\"deploy\"}%s",
                         root->type == JSON_ARRAY ? ", with no array around them" : "");
    }
    return event_reader_read(reader->events, root, now_ns, event, err) &&
           event_reader_check_kind(event, err) && check_size(event, err);
}

/* Blanks at the start stay, since messages count bytes. */
static struct text trim(struct text line)
{
    line = text_without_bom(line);
    while (line.size > 0 && g_ascii_isspace(line.data[line.size - 1])) {
        line.size--;
    }
    return line;
}

bool ndjson_met_unknown_field(const struct ndjson *reader)
{
    return event_reader_met_unknown_field(reader->events);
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
