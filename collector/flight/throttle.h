/* Decides how much of the spool snapshots may take, so that live events neither wait long behind
 * them nor find it full. It does no I/O. */
#ifndef COLLECTOR_FLIGHT_THROTTLE_H
#define COLLECTOR_FLIGHT_THROTTLE_H

#include "collector/spool/spool.h"

enum {
    THROTTLE_UNACKNOWLEDGED_BYTES = 2 << 20
};

/* Starts as zeros. */
struct throttle {
    GQueue runs; /* Of frames that may not be acknowledged yet, oldest first. */
    uint64_t bytes;
};

void throttle_clear(struct throttle *throttle);

/* The largest batch that a snapshot should make for this spool. */
size_t throttle_batch_bytes(const struct spool_status *spool);

/* Whether another such batch may go. With `is_paced`, few wait for the link at a time. */
bool throttle_admits(struct throttle *throttle, const struct spool_status *spool, bool is_paced);
/* The spool's newest frame is a snapshot's, of that size. */
void throttle_add(struct throttle *throttle, const struct spool_status *spool, size_t bytes);

#endif
