#include "collector/last_flush.h"

#include "common/base/log.h"
#include "common/base/units.h"

#include <inttypes.h>

/* Enough for several attempts, or for one handshake with another continent. */
#define AWAY_AFTER_NS (2 * NS_PER_SECOND)
/* Kept for the last drain, since the spool outlasts a reboot and the pools do not. */
#define LAST_DRAIN_NS (500 * NS_PER_MS)
/* How long a snapshot's window may still last, to be waited for. */
#define WINDOW_PATIENCE_NS (3 * NS_PER_SECOND)
/* Kept from snapshots, for the pools and the link. */
#define AFTER_SNAPSHOTS_NS (2 * NS_PER_SECOND)
#define RECEIPT_PATIENCE_NS (500 * NS_PER_MS)

enum {
    POLL_US = 5000
};

struct flush {
    struct drain *drain;
    struct flight *flight;
    struct spool *spool;
    struct uplink *uplink;
    int64_t seen_up_ns;
    bool took_all; /* At the last drain of all pools. */
};

static void drain_all(struct flush *flush)
{
    flush->took_all = drain_round(flush->drain, DRAIN_ALL, DRAIN_KEEP_POOLS, clock_steady_ns());
}

/* Returns false if waiting is of no more use. A server that is connected counts as making progress,
 * since on a slow link one frame can take seconds. */
static bool wait_a_moment(struct flush *flush)
{
    int64_t now_ns = clock_steady_ns();
    if (uplink_status(flush->uplink).is_up) {
        flush->seen_up_ns = now_ns;
    } else {
        uplink_hurry(flush->uplink);
    }
    /* Names are worth waiting for without a server, since the files may be gone at the next start.
     */
    if ((now_ns - flush->seen_up_ns > AWAY_AFTER_NS && flush->drain->waiting_pools == 0) ||
        harvest_is_overdue(&flush->drain->harvest, now_ns + LAST_DRAIN_NS)) {
        return false;
    }
    g_usleep(POLL_US);
    return true;
}

static bool spool_everything(struct flush *flush)
{
    do {
        drain_all(flush);
    } while (!flush->took_all && wait_a_moment(flush));
    return flush->took_all;
}

static bool is_acknowledged(struct flush *flush, uint64_t frames)
{
    struct spool_status spool = spool_status(flush->spool);
    return spool.spooled_frames >= frames + spool.waiting_frames;
}

static void drain_filling(struct flush *flush)
{
    if (run_dir_read_watch(flush->drain->run_dir)) {
        (void)drain_round(flush->drain, DRAIN_FILLING, DRAIN_KEEP_POOLS, clock_steady_ns());
    }
}

/* A new plan is of no more use, and the next start gets it again. */
static struct flight_wait serve_flight(struct flush *flush)
{
    for (Tailrace__Orders *orders; (orders = inbox_take(uplink_inbox(flush->uplink))) != NULL;) {
        flight_take_orders(flush->flight, orders);
        tailrace__orders__free_unpacked(orders, NULL);
    }
    return flight_work(flush->flight);
}

/* The ring ends with us, so what snapshots want of it goes to the spool now. */
static void spool_snapshots(struct flush *flush)
{
    const struct harvest *harvest = &flush->drain->harvest;
    drain_all(flush);
    flight_begin_stop(flush->flight, WINDOW_PATIENCE_NS);
    for (struct flight_wait wait = serve_flight(flush);
         flight_status(flush->flight).snapshots > 0 &&
         !harvest_is_overdue(harvest, clock_steady_ns() + AFTER_SNAPSHOTS_NS);
         wait = serve_flight(flush)) {
        if (flush->took_all) {
            drain_filling(flush);
        } else {
            drain_all(flush);
        }
        if (wait.ns > 0 && !wait_a_moment(flush)) {
            g_usleep(POLL_US);
        }
    }
}

/* What gets no receipt in time is told again by the next start. */
static void tell_of_snapshots(struct flush *flush)
{
    int64_t deadline_ns = clock_steady_ns() + RECEIPT_PATIENCE_NS;
    while (serve_flight(flush).for_receipts && uplink_status(flush->uplink).is_up &&
           clock_steady_ns() < deadline_ns && wait_a_moment(flush)) {
    }
    unsigned left = flight_status(flush->flight).snapshots;
    if (left > 0) {
        log_warn("the stop cuts %u snapshot%s short", left, left == 1 ? "" : "s");
    }
}

/* Delivers all that has been written by now. Meanwhile it keeps pools from overflowing. */
static bool deliver(struct flush *flush)
{
    if (!spool_everything(flush)) {
        return false;
    }
    uint64_t frames = spool_status(flush->spool).spooled_frames;
    while (!is_acknowledged(flush, frames)) {
        if (!wait_a_moment(flush)) {
            return false;
        }
        drain_filling(flush);
    }
    return true;
}

/* Delivers what programs wrote during deliver(), and no more: they may never pause. */
static bool deliver_the_rest(struct flush *flush)
{
    if (!spool_everything(flush)) {
        return false;
    }
    while (spool_status(flush->spool).waiting_frames > 0) {
        if (!wait_a_moment(flush)) {
            return false;
        }
    }
    return true;
}

static char *describe_obstacle(const struct flush *flush, const struct spool_status *spool)
{
    struct uplink_status link = uplink_status(flush->uplink);
    if (spool->waiting_frames > 0 && !link.is_up) {
        return g_strconcat(
            "the server is away: ", link.failure[0] != '\0' ? link.failure : "no answer", NULL);
    }
    if (spool->waiting_frames == 0 && drain_obstacle(flush->drain) != NULL) {
        return g_strdup(drain_obstacle(flush->drain));
    }
    return g_strdup_printf("a stop may take only %s", units_format_duration(LAST_FLUSH_NS).text);
}

static void report(const struct flush *flush)
{
    struct spool_status spool = spool_status(flush->spool);
    if (flush->took_all && spool.waiting_frames == 0) {
        log_info("the collector has stopped, and all its events are acknowledged%s",
                 run_dir_programs(flush->drain->run_dir) > 0
                     ? "; what running programs write next waits in their pools"
                     : "");
        return;
    }
    g_autofree char *obstacle = describe_obstacle(flush, &spool);
    uint64_t pool_bytes = flush->took_all ? 0 : flush->drain->last_round.used_bytes;
    log_warn("the collector has stopped, leaving %" PRIu64 " frame%s (%s) in the spool and %s in "
             "the pools for its next start: %s",
             spool.waiting_frames, spool.waiting_frames == 1 ? "" : "s",
             units_format_size(spool.bytes).text,
             pool_bytes == 0 ? "nothing" : units_format_size(pool_bytes).text, obstacle);
}

void last_flush(struct drain *drain, struct flight *flight, struct uplink *uplink)
{
    struct flush flush = {
        .drain = drain,
        .flight = flight,
        .spool = drain->harvest.outbox->spool,
        .uplink = uplink,
        .seen_up_ns = clock_steady_ns(),
    };
    spool_snapshots(&flush);
    if (!deliver(&flush) || !deliver_the_rest(&flush)) {
        drain_all(&flush);
    }
    tell_of_snapshots(&flush);
    report(&flush);
}
