/* What the segments of a store add up to. Any thread; it does not wait. */
#ifndef SERVER_STORE_TOTALS_H
#define SERVER_STORE_TOTALS_H

#include "server/store/store.h"

struct store_totals {
    uint64_t events; /* That can be read. */
    uint64_t bytes;
    /* The least and greatest `time` of the segments that have any such event. Without one, the
     * first is past the last. */
    int64_t first_ns;
    int64_t last_ns;
    int64_t since_ns;           /* Since when it has kept what arrived, if it has a segment. */
    uint64_t unsealed_segments; /* Those that are closed and intact. */
    uint64_t unsealed_bytes;
    uint64_t damaged_segments;
    uint64_t damaged_events;
};

/* `segments` is of store_list_segments(). */
struct store_totals totals_add_up(struct store *store, const GArray *segments);

#endif
