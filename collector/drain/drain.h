/* Decides which pools to empty into the spool, and when to stop waiting for room in it. */
#ifndef COLLECTOR_DRAIN_DRAIN_H
#define COLLECTOR_DRAIN_DRAIN_H

#include "collector/drain/harvest.h"
#include "collector/drain/run_dir.h"
#include "collector/symbols/symbols.h"

struct drain_report {
    int64_t ended_wall_ns; /* 0 before the first round. */
    int64_t duration_ns;
    int64_t total_ns; /* Of all rounds so far. */
    /* Of the pools as they were before they were emptied, also those that are gone since. */
    uint64_t used_bytes;
    double fullest_ratio;
};

struct drain {
    struct run_dir *run_dir;
    const struct host *host;
    struct symbols *symbols;
    struct harvest harvest;
    unsigned waiting_pools;    /* With pages that the last round left waiting for names. */
    int64_t unbroken_since_ns; /* Every round after this has taken all that did not wait. */
    guint rounds;
    int64_t stalled_since_ns; /* 0 unless the spool refused the last round. */
    struct error stall;
    struct drain_report last_round;
};

/* Borrows its arguments. First applies the spool's last note again. */
struct drain *drain_new(struct run_dir *run_dir, struct outbox *outbox, struct symbols *symbols,
                        const struct host *host);
void drain_free(struct drain *drain);

enum drain_scope {
    DRAIN_ALL,
    DRAIN_FILLING, /* Only the pools that have leased many pages since they were last drained. */
    DRAIN_WATCHED, /* Those, and the ones whose profilers have something due. */
    DRAIN_WAITING, /* Only the pages that wait for names. */
};

/* When a full spool makes a round count ended programs' pools as lost, and delete them. */
enum drain_patience {
    DRAIN_GIVE_UP_NOW,   /* The server is away. */
    DRAIN_GIVE_UP_LATER, /* Once the server has taken nothing for a while. */
    DRAIN_KEEP_POOLS,    /* Never: the caller is about to wait for the link. */
};

/* Returns whether the spool took everything, and nothing waits for names. Any round has new modules
 * opened. One of all pools that keeps them is a flush: it gives the names a moment to come, in
 * which it drains the pools that fill. */
bool drain_round(struct drain *drain, enum drain_scope scope, enum drain_patience patience,
                 int64_t now_ns);

/* One step of a flush, which is done once this returns true. `*mark_ns` starts as 0 and is kept
 * between steps, so that samples which come later are not waited for. */
bool drain_flush(struct drain *drain, int64_t *mark_ns, int64_t now_ns);

/* Why events have to stay in their pools; or NULL. */
const char *drain_obstacle(const struct drain *drain);

/* Call each second, to keep the right modules open. */
void drain_tick(struct drain *drain, int64_t now_ns);
/* Call when the symbols' descriptor is readable. */
void drain_collect(struct drain *drain, int64_t now_ns);

#endif
