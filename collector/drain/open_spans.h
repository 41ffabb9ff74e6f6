/* Finds the spans that were open when a program died. */
#ifndef COLLECTOR_DRAIN_OPEN_SPANS_H
#define COLLECTOR_DRAIN_OPEN_SPANS_H

#include "collector/drain/pool_file.h"

/* Both are copies that it owns. */
struct open_span {
    struct pool_record *thread;
    struct pool_record *span;
};

/* Returns an array of struct open_span, in the same order every time. */
GArray *open_spans_find(const struct pool_file *pool);

#endif
