/* The order of a query's events, and the best so many of them. */
#ifndef SERVER_QUERY_RANK_H
#define SERVER_QUERY_RANK_H

#include "proto/batch.h"

struct sort {
    enum batch_column column; /* Time, dur or value. */
    bool is_descending;
};

/* An event's place in the answer: smaller comes first, whatever the direction. Events without the
 * field come last, and equal ones in the order of the log, or its reverse. */
struct rank {
    uint64_t high;
    uint64_t low; /* Tells apart integers that round to one double. */
    uint64_t tie;
};

static inline bool rank_before(struct rank a, struct rank b)
{
    if (a.high != b.high) {
        return a.high < b.high;
    }
    return a.low != b.low ? a.low < b.low : a.tie < b.tie;
}

/* The `high` of an event with that time or duration, in a sort by it. */
static inline uint64_t rank_of_ns(struct sort sort, int64_t ns)
{
    uint64_t ascending = (uint64_t)ns ^ (UINT64_C(1) << 63);
    return sort.is_descending ? ~ascending : ascending;
}

struct rank rank_of(struct sort sort, const struct batch *batch, uint32_t row, uint64_t position);

static inline uint64_t rank_position(struct sort sort, struct rank rank)
{
    return sort.is_descending ? ~rank.tie : rank.tie;
}

/* Keeps the `capacity` first ranks that it is offered. */
struct best {
    struct rank *ranks; /* A heap with the last at its top, until best_sort(). */
    size_t count;
    size_t capacity;
};

void best_offer(struct best *best, struct rank rank);
/* Puts them in order. Nothing may be offered afterwards. */
void best_sort(struct best *best);

#endif
