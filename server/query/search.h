/* One page of a query for events, on a worker. It first ranks the events, keeping only their
 * positions, and then renders the winners. */
#ifndef SERVER_QUERY_SEARCH_H
#define SERVER_QUERY_SEARCH_H

#include "common/filter/filter.h"
#include "server/query/rank.h"
#include "server/query/workers.h"

#include <stdatomic.h>

enum {
    SEARCH_LIMIT_MAX = 100000,
    SEARCH_ANSWER_BYTES_MAX = 64 << 20, /* A page ends early rather than pass it. */
};

struct search {
    struct filter *filter;
    struct time_range range;
    uint64_t end; /* Later positions are not seen, so that pages fit together. */
    struct sort sort;
    size_t limit;
    bool with_frames;
    bool has_after;
    struct rank after; /* The last event of the page before. */
    atomic_bool is_cancelled;

    /* Results. */
    bool has_more;
    struct rank last;
};

/* Appends the events to `out`, with commas between them, and sentences to `warnings`. */
bool search_run(struct search *search, struct bench *bench, GString *out, GPtrArray *warnings,
                struct error *err);

#endif
