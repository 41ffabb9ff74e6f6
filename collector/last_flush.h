/* The flush with which a collector stops. */
#ifndef COLLECTOR_LAST_FLUSH_H
#define COLLECTOR_LAST_FLUSH_H

#include "collector/flight/flight.h"
#include "collector/uplink/uplink.h"
#include "common/base/clock.h"

/* Docker kills after 10 s. The rest is for syncing the spool and, under `up`, for the server. */
#define LAST_FLUSH_NS (7 * NS_PER_SECOND)

/* On the drain thread, once the drain has a deadline. Returns when all is acknowledged, the server
 * proves to be away, or the deadline has come, and logs which. It gives up no event: what is left
 * stays in the spool and the pools, for the next start. Snapshots get their share of the time. */
void last_flush(struct drain *drain, struct flight *flight, struct uplink *uplink);

#endif
