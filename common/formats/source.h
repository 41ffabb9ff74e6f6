/* The two ends of a reader of files: where its bytes come from, and where its events go. */
#ifndef COMMON_FORMATS_SOURCE_H
#define COMMON_FORMATS_SOURCE_H

#include "common/base/error.h"
#include "proto/event.h"

enum {
    SOURCE_HEAD_BYTES = 64
};

struct source {
    /* Gives a piece that lasts until the next call, and may wait for it. The first is the whole
     * file or at least SOURCE_HEAD_BYTES. Pieces are empty from the end on, and a file that was
     * cut short fails instead. */
    bool (*next)(void *context, struct text *piece, struct error *err);
    void *context;
    struct text peeked;
};

static inline bool source_next(struct source *source, struct text *piece, struct error *err)
{
    *piece = source->peeked;
    source->peeked = (struct text){0};
    return piece->size > 0 || source->next(source->context, piece, err);
}

/* Shows the next piece without taking it. */
static inline bool source_peek(struct source *source, struct text *piece, struct error *err)
{
    if (!source_next(source, piece, err)) {
        return false;
    }
    source->peeked = *piece;
    return true;
}

struct event_sink {
    /* Borrows the event, and may change it. A failure stops the reader. */
    bool (*add)(void *context, struct event *event, struct error *err);
    void *context;
    uint64_t skipped; /* The reader counts here the records that it makes no event of. */
};

/* Reads a whole file. `at_ns` is the time of events that have none. A failure names its place. */
typedef bool source_reader(struct source *source, int64_t at_ns, struct event_sink *sink,
                           struct error *err);

#endif
