/* This host's parts of snapshots, from the order until all their events are in the spool. For the
 * drain thread, between rounds. */
#ifndef COLLECTOR_FLIGHT_SNAPSHOTS_H
#define COLLECTOR_FLIGHT_SNAPSHOTS_H

#include "collector/drain/drain.h"
#include "collector/flight/notices.h"
#include "collector/flight/ring.h"

struct snapshots;

/* Borrows its arguments. Finished parts go to `notices`. */
struct snapshots *snapshots_new(struct ring *ring, struct drain *drain, struct notices *notices);
/* Accepts NULL. */
void snapshots_free(struct snapshots *snapshots);

/* Does nothing for an id that it has had. One that it cannot read, or one more than 256 at a time,
 * is answered at once as having nothing left. */
void snapshots_add(struct snapshots *snapshots, uint64_t id, struct window window,
                   const char *where);
/* For a death that this start has found. One from before the start has what the pools held, so it
 * is not lost; but an earlier ring may have had more, so it is complete only for its last moment.
 */
void snapshots_add_crash(struct snapshots *snapshots, uint64_t id, struct window window);
unsigned snapshots_count(const struct snapshots *snapshots);

/* Windows that end after `last_ns` are not waited for. What the ring has of them is shipped, and
 * the next start answers for them. */
void snapshots_cut_off(struct snapshots *snapshots, int64_t last_ns);

struct snapshots_wait {
    int64_t ns;    /* Until there is more to do, at the latest. */
    bool for_room; /* An acknowledgement may let it go on. */
};

/* Works for a few milliseconds, or for one round of draining. `is_paced` is throttle.h's. */
struct snapshots_wait snapshots_work(struct snapshots *snapshots, bool is_paced);

#endif
