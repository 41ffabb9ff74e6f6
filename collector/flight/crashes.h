/* Finds the deaths of programs among the streamed events, and decides which get a snapshot. It does
 * no I/O and reads no clock. One thread at a time. */
#ifndef COLLECTOR_FLIGHT_CRASHES_H
#define COLLECTOR_FLIGHT_CRASHES_H

#include "collector/flight/ring.h"
#include "collector/flight/triggers.h"

struct crashes;

/* `before_ns` is the length of their windows. */
struct crashes *crashes_new(int64_t before_ns);
void crashes_free(struct crashes *crashes);

/* Notes each `process.exit` that is not clean, but of one service only one a minute. While 64 are
 * noted it passes by any more. */
void crashes_find(struct crashes *crashes, struct batch *events, struct moment now);
/* Call after each commit: what was found for one that failed will be found again. */
void crashes_settle(struct crashes *crashes, bool is_committed);

/* The next one of whose window the ring has something, for firing_free(); or NULL. */
Tailrace__Firing *crashes_take(struct crashes *crashes, const struct ring *ring, struct moment now);

#endif
