/* The events that match a query, by position, a batch at a time and in constant memory.
 * It sees the store as it was at its start. One worker at a time, not always the same; every call
 * may wait for the disk, sweep_free() too. */
#ifndef SERVER_QUERY_SWEEP_H
#define SERVER_QUERY_SWEEP_H

#include "common/filter/filter.h"
#include "server/workers/workers.h"

enum sweep_reach {
    SWEEP_STARTING,    /* Events whose `time` is in the range. */
    SWEEP_OVERLAPPING, /* Also those that began before it and whose `dur` reaches into it. */
};

/* What is known before the first event. */
struct sweep_outline {
    uint64_t lost;        /* In the range. */
    uint64_t events_most; /* No more than this match. */
};

struct sweep;

/* Borrows the filter until sweep_free(). Only making the outline, unless that is NULL, can fail. */
struct sweep *sweep_new(struct bench *bench, struct filter *filter, struct time_range range,
                        enum sweep_reach reach, struct sweep_outline *outline, struct error *err);
/* Accepts NULL. */
void sweep_free(struct sweep *sweep);

/* Borrowed from the bench, until it reads again or the job ends. */
struct sweep_rows {
    struct batch *batch;
    const uint32_t *rows; /* Ascending. */
    uint32_t count;       /* May be 0, so that a rare match does not hold the worker. */
};

enum sweep_step {
    SWEEP_ROWS,
    SWEEP_END,
    SWEEP_FAILED, /* The disk failed, or retention overtook a slow reader. */
};

enum sweep_step sweep_next(struct sweep *sweep, struct bench *bench, struct sweep_rows *rows,
                           struct error *err);
/* Makes the next step start with `row`, one of those that the last step gave. */
void sweep_put_back(struct sweep *sweep, uint32_t row);

#endif
