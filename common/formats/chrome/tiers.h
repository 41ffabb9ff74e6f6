/* Viewers need the slices of a lane to nest: Perfetto drops one that does not, and speedscope
 * garbles the lane. Concurrent spans without a tid, and those that another thread ended, need not
 * nest. So a thread has tiers, and a span goes on the first one where it crosses no other. Only the
 * latest spans are remembered, so a crossing may be missed, but none is ever imagined.
 */
#ifndef COMMON_FORMATS_CHROME_TIERS_H
#define COMMON_FORMATS_CHROME_TIERS_H

#include <stdbool.h>
#include <stdint.h>

enum {
    CHROME_TIER_SPANS = 64, /* Of each tier, the latest so many and as many outermost ones. */
    CHROME_TIERS_MAX = 256, /* Of a thread. The last takes all that is left. */
};

/* One thread at a time. At most about 16 MiB. */
struct chrome_tiers;

struct chrome_tiers *chrome_tiers_new(void);
void chrome_tiers_free(struct chrome_tiers *tiers);

/* Returns the span's tier, from 0. An async span stays off the first, where it could cross more
 * spans than are remembered. */
unsigned chrome_tiers_place(struct chrome_tiers *tiers, uint64_t thread, int64_t time_ns,
                            int64_t dur_ns, bool is_async);

#endif
