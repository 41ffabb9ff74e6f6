/* How long to wait before connecting again. No I/O. */
#ifndef COLLECTOR_UPLINK_BACKOFF_H
#define COLLECTOR_UPLINK_BACKOFF_H

#include "common/base/clock.h"

#define BACKOFF_FIRST_NS (100 * NS_PER_MS)
#define BACKOFF_LAST_NS (5 * NS_PER_SECOND)

/* Starts zeroed; zero it again once a connection has proved useful. */
struct backoff {
    int64_t ceiling_ns;
};

/* The ceiling doubles at each failure. The wait is in its upper half, placed by `chance` (0 to 1),
 * so that a fleet that lost its server does not come back all at once. */
static inline int64_t backoff_next_ns(struct backoff *backoff, double chance)
{
    int64_t doubled_ns = backoff->ceiling_ns == 0 ? BACKOFF_FIRST_NS : 2 * backoff->ceiling_ns;
    backoff->ceiling_ns = doubled_ns < BACKOFF_LAST_NS ? doubled_ns : BACKOFF_LAST_NS;
    return (int64_t)((double)backoff->ceiling_ns * (1 + chance) / 2);
}

#endif
