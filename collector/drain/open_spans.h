/* Finds the spans that are open in a running program, or were when it died. */
#ifndef COLLECTOR_DRAIN_OPEN_SPANS_H
#define COLLECTOR_DRAIN_OPEN_SPANS_H

#include "collector/drain/pool_file.h"

/* Both are copies that it owns. */
struct open_span {
    struct pool_record *thread;
    struct pool_record *span;
};

/* For a dead program. Returns an array of struct open_span, in the same order every time. */
GArray *open_spans_find(const struct pool_file *pool);

/* For a running one: those that had begun by `now_ticks`, which is read before the call, and were
 * still open during it. One that is getting an attribute just then comes with those before it. */
GArray *open_spans_find_live(const struct pool_file *pool, uint64_t now_ticks);

#endif
