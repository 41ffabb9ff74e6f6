#include "common/formats/chrome/own.h"

#include "common/base/hex.h"
#include "common/formats/chrome/record.h"
#include "common/formats/decimal.h"
#include "common/formats/event_reader.h"
#include "common/formats/json_tree.h"

enum {
    NAMES_MAX = 1 << 16
};

struct chrome_own {
    struct json_tree *stack;
    struct json_tree *spans;
    GArray *frames;
    GArray *span_names;
};

struct chrome_own *chrome_own_new(void)
{
    struct chrome_own *own = g_new(struct chrome_own, 1);
    *own = (struct chrome_own){
        .stack = json_tree_new(NAMES_MAX),
        .spans = json_tree_new(NAMES_MAX),
        .frames = g_array_new(FALSE, FALSE, sizeof(struct event_frame)),
        .span_names = g_array_new(FALSE, FALSE, sizeof(struct text)),
    };
    return own;
}

void chrome_own_free(struct chrome_own *own)
{
    json_tree_free(own->stack);
    json_tree_free(own->spans);
    g_array_unref(own->frames);
    g_array_unref(own->span_names);
    g_free(own);
}

/* NULL unless it is an array of strings. */
static const struct json_node *read_names(struct json_tree *tree, struct text json)
{
    struct error ignored;
    const struct json_node *list = json_tree_read(tree, json, &ignored);
    bool are_names = list != NULL && list->type == JSON_ARRAY;
    for (uint32_t i = 1; are_names && i < list->size; i++) {
        are_names = list[i].type == JSON_STRING;
    }
    return are_names ? list : NULL;
}

static bool restore_stack(struct chrome_own *own, struct text json, struct event *event)
{
    const struct json_node *list = read_names(own->stack, json);
    GArray *frames = g_array_set_size(own->frames, 0);
    for (const struct json_node *node = NULL;
         list && (node = json_node_next(list, node)) != NULL;) {
        struct event_frame frame = {.function = node->text};
        g_array_append_val(frames, frame);
    }
    event->frames = (const struct event_frame *)frames->data;
    event->frame_count = frames->len;
    return list != NULL;
}

static bool restore_spans(struct chrome_own *own, struct text json, struct event *event)
{
    const struct json_node *list = read_names(own->spans, json);
    GArray *names = g_array_set_size(own->span_names, 0);
    for (const struct json_node *node = NULL;
         list && (node = json_node_next(list, node)) != NULL;) {
        g_array_append_val(names, node->text);
    }
    event->spans = (const struct text *)names->data;
    event->span_count = names->len;
    return list != NULL;
}

static bool restore_kind(struct text name, struct event *event)
{
    for (enum event_kind kind = 0; kind < EVENT_KINDS; kind++) {
        if (text_is(name, event_kind_name(kind))) {
            event->kind = kind;
            return true;
        }
    }
    return false;
}

static bool restore_non_finite(struct text name, struct event *event)
{
    if (!decimal_read_non_finite(name, &event->value.real)) {
        return false;
    }
    event->value.type = VALUE_DOUBLE;
    return true;
}

static bool restore_text(struct chrome_own *own, struct text field, struct text text,
                         struct event *event)
{
    if (text_is(field, "unit")) {
        event->unit = text;
        return true;
    }
    return (text_is(field, "kind") && restore_kind(text, event)) ||
           (text_is(field, "value") && restore_non_finite(text, event)) ||
           (text_is(field, "stack") && restore_stack(own, text, event)) ||
           (text_is(field, "spans") && restore_spans(own, text, event)) ||
           (text_is(field, "trace") &&
            hex_read_trace(text, &event->trace_high, &event->trace_low)) ||
           (text_is(field, "id") && hex_read_id(text, &event->id)) ||
           (text_is(field, "parent") && hex_read_id(text, &event->parent));
}

static bool restore_field(struct chrome_own *own, struct text field, struct value value,
                          struct event *event)
{
    if (value.type == VALUE_STRING) {
        return restore_text(own, field, value.string, event);
    }
    if (value.type == VALUE_BOOL && text_is(field, "unfinished")) {
        event->unfinished = value.integer != 0;
    } else if (value.type == VALUE_BOOL && text_is(field, "flight")) {
        event->flight = value.integer != 0;
    } else if (value.type != VALUE_BOOL && text_is(field, "value")) {
        event->value = value;
    } else {
        return false;
    }
    return true;
}

void chrome_own_restore(struct chrome_own *own, struct attr_list *attrs, struct event *event)
{
    enum event_kind shown = event->kind;
    size_t kept = 0;
    for (size_t i = 0; i < attrs->count; i++) {
        struct event_attr attr = attrs->items[i];
        if (text_starts_with(attr.key, CHROME_OWN "attrs.")) {
            attr.key = text_after(attr.key, strlen(CHROME_OWN "attrs."));
        } else if (text_starts_with(attr.key, CHROME_OWN) &&
                   restore_field(own, text_after(attr.key, strlen(CHROME_OWN)), attr.value,
                                 event)) {
            continue;
        }
        attrs->items[kept++] = attr;
    }
    attrs->count = kept;
    struct error ignored;
    if (!event_reader_check_kind(event, &ignored)) {
        event->kind = shown;
    }
}
