#include "clients/cli/client/event_view.h"

#include <yajl/yajl_parse.h>

enum {
    FRAMES_SHOWN = 3
};

struct parser {
    struct event_view *view;
    size_t depth;
    enum view_field field; /* VIEW_FIELDS for one that is not shown. */
    size_t frames;
};

static const char *const field_names[VIEW_FIELDS] = {
    [VIEW_TIME] = "time",       [VIEW_KIND] = "kind",
    [VIEW_NAME] = "name",       [VIEW_CATEGORY] = "category",
    [VIEW_DUR] = "dur",         [VIEW_HOST] = "host",
    [VIEW_SERVICE] = "service", [VIEW_PID] = "pid",
    [VIEW_TID] = "tid",         [VIEW_THREAD] = "thread",
    [VIEW_ATTRS] = "attrs",     [VIEW_VALUE] = "value",
    [VIEW_UNIT] = "unit",       [VIEW_TRACE] = "trace",
    [VIEW_STACK] = "stack",     [VIEW_UNFINISHED] = "unfinished",
};

static bool needs_quotes(struct text text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == ' ' || text.data[i] == '"' || text.data[i] == '=') {
            return true;
        }
    }
    return text.size == 0;
}

/* So that one attribute cannot pass for two. */
static void append_word(GString *out, struct text text)
{
    if (!needs_quotes(text)) {
        g_string_append_len(out, text.data, (gssize)text.size);
        return;
    }
    g_string_append_c(out, '"');
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"' || text.data[i] == '\\') {
            g_string_append_c(out, '\\');
        }
        g_string_append_c(out, text.data[i]);
    }
    g_string_append_c(out, '"');
}

static void append_frame(struct parser *parser, struct text function)
{
    GString *stack = parser->view->fields[VIEW_STACK];
    if (parser->frames <= FRAMES_SHOWN) {
        struct text shown = parser->frames < FRAMES_SHOWN ? function : text_of("...");
        g_string_append(stack, parser->frames > 0 ? " < " : "");
        g_string_append_len(stack, shown.data, (gssize)shown.size);
    }
    parser->frames++;
}

static int on_key(void *context, const unsigned char *chars, size_t size)
{
    struct parser *parser = context;
    struct text key = {(const char *)chars, size};
    if (parser->depth == 1) {
        parser->field = 0;
        while (parser->field < VIEW_FIELDS &&
               !text_equal(key, text_of(field_names[parser->field]))) {
            parser->field++;
        }
    } else if (parser->field == VIEW_ATTRS) {
        GString *attrs = parser->view->fields[VIEW_ATTRS];
        g_string_append(attrs, attrs->len > 0 ? " " : "");
        append_word(attrs, key);
        g_string_append_c(attrs, '=');
    }
    return true;
}

static int on_scalar(void *context, const char *chars, size_t size)
{
    struct parser *parser = context;
    if (parser->field == VIEW_ATTRS) {
        append_word(parser->view->fields[VIEW_ATTRS], (struct text){chars, size});
    } else if (parser->field == VIEW_STACK) {
        append_frame(parser, (struct text){chars, size});
    } else if (parser->field < VIEW_FIELDS) {
        g_string_append_len(parser->view->fields[parser->field], chars, (gssize)size);
    }
    return true;
}

static int on_string(void *context, const unsigned char *chars, size_t size)
{
    return on_scalar(context, (const char *)chars, size);
}

static int on_boolean(void *context, int value)
{
    struct text word = text_of(value ? "true" : "false");
    return on_scalar(context, word.data, word.size);
}

static int on_open(void *context)
{
    ((struct parser *)context)->depth++;
    return true;
}

static int on_close(void *context)
{
    ((struct parser *)context)->depth--;
    return true;
}

void event_view_init(struct event_view *view)
{
    for (size_t i = 0; i < VIEW_FIELDS; i++) {
        view->fields[i] = g_string_new(NULL);
    }
}

void event_view_clear(struct event_view *view)
{
    for (size_t i = 0; i < VIEW_FIELDS; i++) {
        g_string_free(view->fields[i], true);
    }
}

void event_view_read(struct event_view *view, struct text json)
{
    static const yajl_callbacks callbacks = {
        .yajl_boolean = on_boolean,
        .yajl_number = on_scalar,
        .yajl_string = on_string,
        .yajl_start_map = on_open,
        .yajl_map_key = on_key,
        .yajl_end_map = on_close,
        .yajl_start_array = on_open,
        .yajl_end_array = on_close,
    };
    for (size_t i = 0; i < VIEW_FIELDS; i++) {
        g_string_truncate(view->fields[i], 0);
    }
    struct parser parser = {.view = view, .field = VIEW_FIELDS};
    yajl_handle yajl = yajl_alloc(&callbacks, NULL, &parser);
    (void)yajl_parse(yajl, (const unsigned char *)json.data, json.size);
    yajl_free(yajl);
}
