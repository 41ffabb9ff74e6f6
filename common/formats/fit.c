#include "common/formats/fit.h"

enum {
    LONGEST_CUT_BYTES = 64 << 10,
    SHORTEST_CUT_BYTES = 256,
    LIST_ITEMS_MAX = 8192, /* More than can fit. */
    MARK_BYTES = 256,
};

/* The event's lists, as copies that may be changed. */
struct lists {
    struct event_attr *attrs;
    struct event_label *labels;
    struct event_frame *frames;
    struct text *spans;
};

struct cutter {
    size_t bytes_max;
    size_t grown_bytes;
    bool has_cut;
};

static void *copy_list(struct arena *arena, const void *items, size_t count, size_t item_bytes)
{
    char *copy = arena_alloc(arena, (count + 1) * item_bytes);
    return count > 0 ? memcpy(copy, items, count * item_bytes) : copy;
}

static struct lists copy_lists(struct event *event, struct arena *arena)
{
    struct event_process *process = &event->process;
    event->attr_count = MIN(event->attr_count, LIST_ITEMS_MAX);
    event->frame_count = MIN(event->frame_count, LIST_ITEMS_MAX);
    struct lists lists = {
        copy_list(arena, event->attrs, event->attr_count, sizeof *lists.attrs),
        copy_list(arena, process->labels, process->label_count, sizeof *lists.labels),
        copy_list(arena, event->frames, event->frame_count, sizeof *lists.frames),
        copy_list(arena, event->spans, event->span_count, sizeof *lists.spans),
    };
    event->attrs = lists.attrs;
    process->labels = lists.labels;
    event->frames = lists.frames;
    event->spans = lists.spans;
    return lists;
}

static void cut(struct cutter *cutter, struct text *text)
{
    cutter->has_cut |= text->size > cutter->bytes_max;
    *text = text_cut(*text, cutter->bytes_max);
    if (!text_is_utf8(*text)) {
        g_autoptr(GString) mended = g_string_new(NULL);
        text_append_utf8(mended, *text);
        cutter->grown_bytes += mended->len - text->size;
    }
}

/* Returns the most that the event then takes. */
static size_t cut_texts(struct cutter *cutter, struct event *event, struct lists lists)
{
    cutter->grown_bytes = 0;
    struct text *own[] = {&event->name,   &event->category,     &event->unit,
                          &event->thread, &event->process.host, &event->process.service};
    for (size_t i = 0; i < G_N_ELEMENTS(own); i++) {
        cut(cutter, own[i]);
    }
    for (size_t i = 0; i < event->attr_count; i++) {
        cut(cutter, &lists.attrs[i].key);
        if (lists.attrs[i].value.type == VALUE_STRING) {
            cut(cutter, &lists.attrs[i].value.string);
        }
    }
    for (size_t i = 0; i < event->process.label_count; i++) {
        cut(cutter, &lists.labels[i].key);
        cut(cutter, &lists.labels[i].value);
    }
    for (size_t i = 0; i < event->frame_count; i++) {
        cut(cutter, &lists.frames[i].function);
        cut(cutter, &lists.frames[i].file);
        cut(cutter, &lists.frames[i].module);
        cut(cutter, &lists.frames[i].build_id);
    }
    for (size_t i = 0; i < event->span_count; i++) {
        cut(cutter, &lists.spans[i]);
    }
    return batch_event_bytes(event) + cutter->grown_bytes;
}

static void shorten_longest_list(struct event *event)
{
    size_t *counts[] = {&event->attr_count, &event->frame_count, &event->span_count,
                        &event->process.label_count};
    size_t *longest = counts[0];
    for (size_t i = 1; i < G_N_ELEMENTS(counts); i++) {
        longest = *counts[i] > *longest ? counts[i] : longest;
    }
    *longest -= *longest / 8 + 1;
}

bool fit_event(struct event *event, struct arena *arena)
{
    arena_reset(arena);
    struct lists lists = copy_lists(event, arena);
    struct cutter cutter = {.bytes_max = BATCH_EVENT_BYTES_MAX};
    while (cut_texts(&cutter, event, lists) > BATCH_EVENT_BYTES_MAX - MARK_BYTES) {
        if (cutter.bytes_max > SHORTEST_CUT_BYTES) {
            cutter.bytes_max = MIN(cutter.bytes_max / 2, LONGEST_CUT_BYTES);
        } else {
            shorten_longest_list(event);
            cutter.has_cut = true;
        }
    }
    if (cutter.has_cut) {
        lists.attrs[event->attr_count++] =
            (struct event_attr){text_of(FIT_ATTR), {VALUE_BOOL, .integer = 1}};
        event->process.serial = 0;
    }
    return cutter.has_cut;
}
