/* The flight recorder: keeps the outbox's flight events in the ring, shows all events to the
 * triggers, and ships snapshots. All of it runs on the drain thread. */
#ifndef COLLECTOR_FLIGHT_FLIGHT_H
#define COLLECTOR_FLIGHT_FLIGHT_H

#include "collector/drain/drain.h"
#include "collector/flight/ring.h"
#include "collector/uplink/uplink.h"

/* All is borrowed. */
struct flight_options {
    struct ring *ring;
    struct drain *drain;
    struct uplink *uplink;
    int state_fd;
    int64_t crash_snapshot_ns; /* 0 for none. */
};

struct flight;

/* From now on it watches the drain's outbox. Fails for a state file of a newer format. */
struct flight *flight_new(const struct flight_options *options, struct error *err);
/* Accepts NULL. */
void flight_free(struct flight *flight);

void flight_set_plan(struct flight *flight, const Tailrace__Plan *plan);
bool flight_has_triggers(const struct flight *flight);
/* Takes all but their plan. */
void flight_take_orders(struct flight *flight, const Tailrace__Orders *orders);

/* Shows the open spans to the triggers. Call it each second, between rounds. */
void flight_tick(struct flight *flight);

struct flight_wait {
    int64_t ns;        /* Until there is more to do, at the latest. */
    bool for_acks;     /* Call again once spool_ack_fd() is readable. */
    bool for_receipts; /* The server has yet to answer. */
};

/* Does a short step of all that is due. Call it before each wait, once the uplink has started. */
struct flight_wait flight_work(struct flight *flight);

/* From now on it waits for no receipt, and for no window that ends more than `patience_ns` from
 * now, and does not hold snapshots back for the link. */
void flight_begin_stop(struct flight *flight, int64_t patience_ns);

struct flight_status {
    Tailrace__Reach reach;
    unsigned snapshots; /* Those that are not yet all in the spool. */
    uint64_t firings;   /* Since the start. */
};

struct flight_status flight_status(const struct flight *flight);

#endif
