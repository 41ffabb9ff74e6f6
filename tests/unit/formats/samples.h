/* Random events from few enough values that filters hit them, with each type's awkward cases. */
#ifndef TESTS_UNIT_FORMATS_SAMPLES_H
#define TESTS_UNIT_FORMATS_SAMPLES_H

#include "proto/batch_builder.h"
#include "tests/unit/unit.h"

#include <math.h>

#define PICK(array) ((array)[sample_below(G_N_ELEMENTS(array))])

enum {
    SAMPLE_LIST_MAX = 3
};

/* An event and the lists that it points at. Keys within a list may repeat. */
struct sample {
    struct event event;
    struct event_label labels[SAMPLE_LIST_MAX];
    struct event_attr attrs[SAMPLE_LIST_MAX];
    struct event_frame frames[SAMPLE_LIST_MAX];
    struct text spans[SAMPLE_LIST_MAX];
};

static inline size_t sample_below(size_t limit)
{
    return (size_t)g_rand_int_range(unit_random(), 0, (gint32)limit);
}

static inline struct text sample_text(void)
{
    static const char *const texts[] = {
        "", "a", "shop", "GET /cart", "200", "1.4", "1.10", "true", "caf\u00e9", "\"\\\n",
    };
    return text_of(PICK(texts));
}

static inline struct text sample_key(void)
{
    static const char *const keys[] = {"status", "version", "http.route"};
    return text_of(PICK(keys));
}

static inline int64_t sample_integer(void)
{
    static const int64_t integers[] = {
        0, 1, -1, 200, 1024, 5000000, 9007199254740992, 9007199254740993, INT64_MAX, INT64_MIN,
    };
    return PICK(integers);
}

static inline uint64_t sample_id(void)
{
    static const uint64_t ids[] = {0, 0, 0xab, UINT64_MAX};
    return PICK(ids);
}

static inline struct value sample_value(enum value_type type)
{
    static const double reals[] = {0.0, -0.0, 0.1, 1.4, 200, 0x1p53, 0x1p63, -0x1p63, 1e300};
    switch (type) {
    case VALUE_INT:
        return (struct value){.type = type, .integer = sample_integer()};
    case VALUE_DOUBLE:
        return (struct value){.type = type, .real = PICK(reals)};
    case VALUE_BOOL:
        return (struct value){.type = type, .integer = (int64_t)sample_below(2)};
    case VALUE_STRING:
        return (struct value){.type = type, .string = sample_text()};
    default:
        return (struct value){0};
    }
}

static inline void sample_what(struct event *event)
{
    static const int64_t durs[] = {0, 1, 5000000, 5000001, INT64_MAX};
    static const double specials[] = {NAN, INFINITY, -INFINITY};
    static const char *const units[] = {"", "bytes", "nanoseconds", "count"};
    event->kind = (enum event_kind)sample_below(EVENT_KINDS);
    event->name = sample_text();
    event->category = sample_text();
    event->unit = text_of(PICK(units));
    event->has_dur = event->kind == EVENT_SPAN || sample_below(4) == 0;
    event->dur_ns = event->has_dur ? PICK(durs) : 0;
    event->value = sample_value((enum value_type)sample_below(VALUE_BOOL));
    if (event->kind == EVENT_LOSS) {
        event->value = (struct value){.type = VALUE_INT, .integer = (int64_t)sample_below(300)};
    } else if (event->kind == EVENT_COUNTER && event->value.type == VALUE_NONE) {
        event->value = (struct value){.type = VALUE_DOUBLE, .real = PICK(specials)};
    }
    event->unfinished = sample_below(4) == 0;
    event->flight = sample_below(4) == 0;
}

static inline void sample_where(struct event *event)
{
    event->process.host = sample_text();
    event->process.service = sample_text();
    event->process.has_pid = sample_below(2);
    event->process.pid = event->process.has_pid ? sample_integer() : 0;
    event->has_tid = sample_below(2);
    event->tid = event->has_tid ? sample_integer() : 0;
    event->thread = sample_text();
}

static inline void sample_lists(struct sample *sample)
{
    for (size_t i = 0; i < SAMPLE_LIST_MAX; i++) {
        sample->labels[i].key = sample_key();
        sample->labels[i].value = sample_text();
        sample->attrs[i].key = sample_key();
        sample->attrs[i].value = sample_value((enum value_type)(VALUE_INT + sample_below(4)));
        sample->frames[i].function = sample_text();
        sample->frames[i].file = sample_text();
        sample->frames[i].module = sample_text();
        sample->frames[i].build_id = sample_text();
        sample->frames[i].line = (uint32_t)sample_id();
        sample->frames[i].address = sample_id();
        sample->spans[i] = sample_text();
    }
    struct event *event = &sample->event;
    event->process.labels = sample->labels;
    event->process.label_count = sample_below(SAMPLE_LIST_MAX + 1);
    event->attrs = sample->attrs;
    event->attr_count = sample_below(SAMPLE_LIST_MAX + 1);
    event->frames = sample->frames;
    event->frame_count = sample_below(SAMPLE_LIST_MAX + 1);
    event->spans = sample->spans;
    event->span_count = sample_below(SAMPLE_LIST_MAX + 1);
}

static inline void sample_fill(struct sample *sample)
{
    struct event *event = &sample->event;
    *event = (struct event){.time_ns = sample_integer()};
    sample_what(event);
    sample_where(event);
    sample_lists(sample);
    event->trace_high = sample_id();
    event->trace_low = sample_id();
    event->id = sample_id();
    event->parent = sample_id();
}

/* Empties the builder into the batch. */
static inline void sample_decode(struct batch_builder *builder, struct batch *batch)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    struct error err = {0};
    batch_builder_finish(builder, bytes);
    batch_decode(batch, bytes->data, bytes->len, &err);
    CHECK_STRING(err.message, "");
}

/* Damages text as typing might: drops, repeats or replaces a few bytes. */
static inline void sample_mutate(GString *text)
{
    static const char bytes[] = "\"'`\\(){}[]=<>!~,:.- 019eEu\xc3\xff";
    for (size_t edits = 1 + sample_below(3); edits > 0 && text->len > 0; edits--) {
        size_t at = sample_below(text->len);
        size_t size = 1 + sample_below(MIN(8, text->len - at));
        size_t choice = sample_below(3);
        if (choice == 0) {
            g_string_erase(text, (gssize)at, (gssize)size);
        } else if (choice == 1) {
            g_string_insert_len(text, (gssize)sample_below(text->len), text->str + at,
                                (gssize)size);
        } else {
            text->str[at] = bytes[sample_below(sizeof bytes - 1)];
        }
    }
}

#endif
