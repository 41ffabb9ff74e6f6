/* One event as a row. Everything in it is borrowed. Empty text and zero ids mean "does not apply".
 * Batches hold events in columns; this is the form in which slower paths add and read them. */
#ifndef PROTO_EVENT_H
#define PROTO_EVENT_H

#include "common/base/text.h"

#include <stdint.h>

/* Both enums have the numbers of batch.proto. */
enum event_kind {
    EVENT_SPAN,
    EVENT_MARK,
    EVENT_COUNTER,
    EVENT_SAMPLE,
    EVENT_LOSS,
    EVENT_KINDS,
};

enum value_type {
    VALUE_NONE,
    VALUE_INT,
    VALUE_DOUBLE,
    VALUE_BOOL,
    VALUE_STRING,
    VALUE_TYPES,
};

struct value {
    enum value_type type;
    union {
        int64_t integer; /* Also a bool, as 0 or 1. */
        double real;
        uint64_t bits;
        struct text string;
    };
};

struct event_attr {
    struct text key;
    struct value value;
};

struct event_label {
    struct text key;
    struct text value;
};

struct event_frame {
    struct text function;
    struct text file;
    struct text module;
    struct text build_id;
    uint32_t line;
    uint64_t address;
};

struct event_process {
    struct text host;
    struct text service;
    bool has_pid;
    int64_t pid;
    uint64_t id;
    const struct event_label *labels; /* Of two with one key, the later counts. */
    size_t label_count;
    /* Unless it is 0, a batch's builder takes processes with one serial for the same, unread. */
    uint64_t serial;
};

struct event {
    int64_t time_ns;
    struct text name;
    struct text category;
    int64_t dur_ns;     /* Never negative. */
    struct value value; /* None, int or double. */
    struct text unit;
    enum event_kind kind;
    bool has_dur;
    bool unfinished;
    bool flight;

    bool has_tid;
    int64_t tid;
    struct text thread;
    struct event_process process;

    const struct event_attr *attrs; /* Of two with one key, the later counts. */
    size_t attr_count;
    const struct event_frame *frames; /* Leaf first. */
    size_t frame_count;
    const struct text *spans; /* Innermost first. */
    size_t span_count;

    uint64_t trace_high;
    uint64_t trace_low;
    uint64_t id;
    uint64_t parent;
};

/* The category of the events that Tailrace adds itself, losses among them. */
#define EVENT_OWN_CATEGORY "tailrace"

static inline const char *event_kind_name(enum event_kind kind)
{
    static const char *const names[EVENT_KINDS] = {"span", "mark", "counter", "sample", "loss"};
    return names[kind];
}

/* Says that `count` events were lost. The caller adds where. */
static inline struct event event_loss(const char *cause, int64_t count, int64_t time_ns)
{
    return (struct event){
        .time_ns = time_ns,
        .kind = EVENT_LOSS,
        .name = text_of(cause),
        .category = text_of(EVENT_OWN_CATEGORY),
        .value = {.type = VALUE_INT, .integer = count},
        .unit = text_of("events"),
    };
}

/* The same, for damage that hides how many events it cost. */
static inline struct event event_loss_of_at_least(const char *cause, int64_t count, int64_t time_ns)
{
    static const struct event_attr at_least = {{"at_least", 8}, {.type = VALUE_BOOL, .integer = 1}};
    struct event loss = event_loss(cause, count, time_ns);
    loss.attrs = &at_least;
    loss.attr_count = 1;
    return loss;
}

#endif
