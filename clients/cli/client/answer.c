#include "clients/cli/client/answer.h"

#include <yajl/yajl_parse.h>

enum member {
    MEMBER_EVENTS,
    MEMBER_WARNINGS,
    MEMBER_CURSOR,
    MEMBER_NEXT,
    MEMBER_GAP,
    MEMBER_LOST,
    MEMBER_OTHER,
};

/* How many brackets are open around a value. */
enum {
    DEPTH_MEMBER = 1,
    DEPTH_ITEM = 2,
};

struct parser {
    struct answer *answer;
    yajl_handle yajl;
    const char *json;
    size_t depth;
    enum member member;
    size_t event_start;
    bool has_events;
};

static int on_key(void *context, const unsigned char *key, size_t size)
{
    static const char *const names[MEMBER_OTHER] = {"events", "warnings", "cursor",
                                                    "next",   "gap",      "lost"};
    struct parser *parser = context;
    if (parser->depth == DEPTH_MEMBER) {
        parser->member = 0;
        while (
            parser->member < MEMBER_OTHER &&
            !text_equal(text_of(names[parser->member]), (struct text){(const char *)key, size})) {
            parser->member++;
        }
    }
    return true;
}

static int on_string(void *context, const unsigned char *string, size_t size)
{
    struct parser *parser = context;
    const char *chars = (const char *)string;
    if (parser->depth == DEPTH_MEMBER && parser->member == MEMBER_CURSOR) {
        g_string_append_len(parser->answer->cursor, chars, (gssize)size);
    } else if (parser->depth == DEPTH_MEMBER && parser->member == MEMBER_NEXT) {
        g_string_append_len(parser->answer->next, chars, (gssize)size);
    } else if (parser->depth == DEPTH_ITEM && parser->member == MEMBER_WARNINGS) {
        g_ptr_array_add(parser->answer->warnings, g_strndup(chars, size));
    }
    return true;
}

static int on_number(void *context, const char *digits, size_t size)
{
    struct parser *parser = context;
    if (parser->depth == DEPTH_MEMBER && parser->member == MEMBER_LOST) {
        g_autofree char *number = g_strndup(digits, size);
        parser->answer->lost = g_ascii_strtoull(number, NULL, 10);
    }
    return true;
}

static int on_boolean(void *context, int value)
{
    struct parser *parser = context;
    if (parser->depth == DEPTH_MEMBER && parser->member == MEMBER_GAP) {
        parser->answer->gap = value;
    }
    return true;
}

/* In a callback, yajl has consumed up to the end of the token. */
static int on_open_object(void *context)
{
    struct parser *parser = context;
    if (parser->depth++ == DEPTH_ITEM) {
        parser->event_start = yajl_get_bytes_consumed(parser->yajl) - 1;
    }
    return true;
}

static int on_close_object(void *context)
{
    struct parser *parser = context;
    if (--parser->depth == DEPTH_ITEM && parser->member == MEMBER_EVENTS) {
        size_t end = yajl_get_bytes_consumed(parser->yajl);
        struct text event = {parser->json + parser->event_start, end - parser->event_start};
        g_array_append_val(parser->answer->events, event);
    }
    return true;
}

static int on_open_array(void *context)
{
    struct parser *parser = context;
    if (parser->depth++ == DEPTH_MEMBER && parser->member == MEMBER_EVENTS) {
        parser->has_events = true;
    }
    return true;
}

static int on_close_array(void *context)
{
    struct parser *parser = context;
    parser->depth--;
    return true;
}

struct answer *answer_new(void)
{
    struct answer *answer = g_new0(struct answer, 1);
    answer->events = g_array_new(false, false, sizeof(struct text));
    answer->warnings = g_ptr_array_new_with_free_func(g_free);
    answer->cursor = g_string_new(NULL);
    answer->next = g_string_new(NULL);
    return answer;
}

void answer_free(struct answer *answer)
{
    if (answer == NULL) {
        return;
    }
    g_array_unref(answer->events);
    g_ptr_array_unref(answer->warnings);
    g_string_free(answer->cursor, true);
    g_string_free(answer->next, true);
    g_free(answer);
}

bool answer_parse(struct answer *answer, struct text json)
{
    static const yajl_callbacks callbacks = {
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_open_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_close_object,
        .yajl_start_array = on_open_array,
        .yajl_end_array = on_close_array,
    };
    g_array_set_size(answer->events, 0);
    g_ptr_array_set_size(answer->warnings, 0);
    g_string_truncate(answer->cursor, 0);
    g_string_truncate(answer->next, 0);
    answer->gap = false;
    answer->lost = 0;

    struct parser parser = {.answer = answer, .json = json.data, .member = MEMBER_OTHER};
    parser.yajl = yajl_alloc(&callbacks, NULL, &parser);
    bool parsed =
        yajl_parse(parser.yajl, (const unsigned char *)json.data, json.size) == yajl_status_ok &&
        yajl_complete_parse(parser.yajl) == yajl_status_ok;
    yajl_free(parser.yajl);
    return parsed && parser.has_events;
}
