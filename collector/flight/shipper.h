/* Puts the parts of snapshots into the spool, a frame at a time. For the drain thread, between
 * rounds. */
#ifndef COLLECTOR_FLIGHT_SHIPPER_H
#define COLLECTOR_FLIGHT_SHIPPER_H

#include "collector/drain/drain.h"
#include "collector/flight/notices.h"
#include "collector/flight/open_marks.h"
#include "common/base/clock.h"

/* How long it leaves the spool alone after a failure. */
#define SHIPPER_RETRY_NS NS_PER_SECOND

struct part {
    uint64_t id;
    struct window window;
    struct where *where;
    bool is_cut_off;    /* By a stop, so it ends without a mark or an answer. */
    int64_t drained_ns; /* On the steady clock. 0 until its window has passed. */
    struct excerpt excerpt;
    struct open_marks marks;
};

struct shipper;

/* Borrows its arguments. Finished parts go to `notices`. */
struct shipper *shipper_new(struct ring *ring, struct drain *drain, struct notices *notices);
void shipper_free(struct shipper *shipper);

enum step {
    STEP_TAKEN,
    STEP_FINISHED,
    STEP_NEEDS_ROOM,
    STEP_NEEDS_EVENTS, /* A later round brings them. */
};

/* A part ships while its window lasts too, or the ring might overwrite the window's start before
 * its end has come. It finishes only once it is drained. `is_paced` is throttle.h's. */
enum step shipper_step(struct shipper *shipper, struct part *part, bool is_paced);

#endif
