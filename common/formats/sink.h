/* Where a reader's events go, and its account of the records that made none. */
#ifndef COMMON_FORMATS_SINK_H
#define COMMON_FORMATS_SINK_H

#include "common/base/error.h"
#include "proto/event.h"

enum {
    SKIP_CAUSES_MAX = 32 /* More than any reader has. */
};

struct skip {
    const char *cause;
    uint64_t count;
    uint64_t first; /* The number of the first such record, from 1; or 0. */
};

struct skips {
    uint64_t total;
    const char *record; /* What the reader numbers, such as "line". */
    char remark[256];   /* A doubt about the file as a whole; or empty. */
    size_t cause_count;
    struct skip causes[SKIP_CAUSES_MAX];
};

struct event_sink {
    /* Borrows the event, and may change it. A failure stops the reader. */
    bool (*add)(void *context, struct event *event, struct error *err);
    void *context;
    struct skips *skips;
};

static inline bool sink_add(const struct event_sink *sink, struct event *event, struct error *err)
{
    return sink->add(sink->context, event, err);
}

/* `cause` is a literal in the plural, which says what the records are. It returns true, so that a
 * reader can `return sink_skip(...)` and go on. */
bool sink_skip(const struct event_sink *sink, const char *cause, uint64_t number);

#endif
