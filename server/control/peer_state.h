/* What peer.c, which hears a collector, shares with peer_orders.c, which tells it what to do, and
 * with peers.c, which finds it. */
#ifndef SERVER_CONTROL_PEER_STATE_H
#define SERVER_CONTROL_PEER_STATE_H

#include "server/control/peer.h"
#include "server/control/state.h"

enum {
    /* A further one is not given, so the collector says its notice again. */
    RECEIPTS_MAX = 2 * (NOTICES_FIRINGS_MAX + NOTICES_PARTS_MAX),
    /* Further orders wait for a Part. A collector has room for more, and for snapshots of its own.
     */
    OPEN_ORDERS_MAX = 128,
};

struct owed_receipt {
    uint64_t snapshot;
    bool is_for_part;
    uint64_t trigger_id;
    uint64_t revision;         /* It waits until this one is saved, */
    uint64_t ordered_revision; /* and has been ordered, since it must not overtake the order. */
};

struct peer {
    struct control *control;
    char *host;
    char **labels; /* Key, value, key, value, NULL. */
    void (*wake)(void *context);
    void *context;
    bool takes_orders;
    int64_t opened_ns; /* By the steady clock. */
    struct presence presence;
    int64_t hurried_ns; /* Its shipped_ns when other servers were last told of that. */

    bool is_timed;
    int64_t shift_ns;
    GByteArray *early_notices; /* The last that came before it was timed, packed; or NULL. */
    GByteArray *held_notices;  /* Likewise, the firings and parts that wait for the errand. */
    struct errand errand;
    bool is_undecided; /* One of those is proposed. Orders wait, since its part may be held too. */
    bool has_reach;
    Tailrace__Reach reach;

    bool is_woken;
    uint64_t plan_version;
    uint64_t ordered_revision; /* It has been told of the snapshots that began up to this one. */
    uint64_t open_orders[OPEN_ORDERS_MAX]; /* Their ids. Some may have been answered. */
    size_t open_order_count;
    GArray *receipts;
};

void peer_wake_if_owed(struct peer *peer);
/* How many orders it has yet to answer. */
size_t peer_count_open_orders(struct peer *peer);
/* Has it told again of each snapshot that awaits it. */
void peer_forget_orders(struct peer *peer);
/* Whether it belongs in a snapshot that does not expect it. */
bool peer_is_wanted(const struct peer *peer, struct snapshot *snapshot, int64_t now_ns);
/* A host keeps the window that it was first given, so its shift for a snapshot is fixed once. */
void peer_fix_shift(const struct peer *peer, struct snapshot *snapshot, snapshot_host *host);

#endif
