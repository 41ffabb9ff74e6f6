#include "collector/flight/flight.h"

#include "collector/flight/crashes.h"
#include "collector/flight/live_spans.h"
#include "collector/flight/snapshots.h"
#include "common/base/clock.h"
#include "common/filter/where.h"

/* How long after a firing the server has to answer. */
#define RECEIPT_PATIENCE_NS (2 * NS_PER_SECOND)

struct flight {
    struct flight_options options;
    struct outbox *outbox;
    struct notices *notices;
    struct snapshots *snapshots;
    struct triggers *triggers;
    struct crashes *crashes;
    struct batch_builder *span_builder;
    uint64_t firings;
    bool is_stopping;
};

static struct moment read_clocks(void)
{
    return (struct moment){clock_wall_ns(), clock_steady_ns()};
}

static void add_firing(void *context, Tailrace__Firing *firing)
{
    struct flight *flight = context;
    flight->firings++;
    notices_add_firing(flight->notices, firing);
}

static void before_commit(void *context)
{
    struct flight *flight = context;
    struct outbox *outbox = flight->outbox;
    struct moment now = read_clocks();
    bool wants_crashes = flight->options.crash_snapshot_ns > 0 && outbox->has_unclean_exit;
    if (batch_builder_count(outbox->builder) > 0 &&
        (wants_crashes || triggers_want_events(flight->triggers, now))) {
        struct batch *events = batch_builder_view(outbox->builder);
        triggers_match(flight->triggers, events, now);
        if (wants_crashes) {
            crashes_find(flight->crashes, events, now);
        }
    }
    if (batch_builder_count(outbox->flight_builder) > 0 &&
        triggers_want_events(flight->triggers, now)) {
        triggers_match(flight->triggers, batch_builder_view(outbox->flight_builder), now);
    }
}

static void after_commit(void *context, bool is_committed)
{
    struct flight *flight = context;
    crashes_settle(flight->crashes, is_committed);
    if (is_committed && batch_builder_count(flight->outbox->flight_builder) > 0) {
        ring_keep(flight->options.ring, flight->outbox->flight_builder, clock_wall_ns());
    }
}

struct flight *flight_new(const struct flight_options *options, struct error *err)
{
    struct outbox *outbox = options->drain->harvest.outbox;
    struct spool_status spool = spool_status(outbox->spool);
    struct notices *notices = notices_open(options->state_fd, &spool, err);
    if (notices == NULL) {
        return NULL;
    }
    struct flight *flight = g_new(struct flight, 1);
    *flight = (struct flight){
        .options = *options,
        .outbox = outbox,
        .notices = notices,
        .snapshots = snapshots_new(options->ring, options->drain, notices),
        .triggers = triggers_new(add_firing, flight),
        .crashes = crashes_new(options->crash_snapshot_ns),
        .span_builder = batch_builder_new(),
    };
    outbox->flight_full_bytes = MIN(outbox->full_bytes, ring_batch_bytes(options->ring));
    outbox->watcher = (struct outbox_watcher){before_commit, after_commit, flight};
    return flight;
}

void flight_free(struct flight *flight)
{
    if (flight != NULL) {
        flight->outbox->watcher = (struct outbox_watcher){0};
        batch_builder_free(flight->span_builder);
        crashes_free(flight->crashes);
        triggers_free(flight->triggers);
        snapshots_free(flight->snapshots);
        notices_free(flight->notices);
        g_free(flight);
    }
}

void flight_set_plan(struct flight *flight, const Tailrace__Plan *plan)
{
    struct moment now = read_clocks();
    triggers_set_plan(flight->triggers, plan, now);
    const struct held_firing *held;
    for (size_t i = 0; (held = notices_firing_at(flight->notices, i)) != NULL; i++) {
        triggers_recall(flight->triggers, held->firing, now);
    }
}

bool flight_has_triggers(const struct flight *flight)
{
    return triggers_are_set(flight->triggers);
}

void flight_take_orders(struct flight *flight, const Tailrace__Orders *orders)
{
    for (size_t i = 0; i < orders->n_snapshots; i++) {
        const Tailrace__SnapshotOrder *order = orders->snapshots[i];
        snapshots_add(flight->snapshots, order->id, (struct window){order->from_ns, order->to_ns},
                      order->where);
    }
    for (size_t i = 0; i < orders->n_receipts; i++) {
        notices_take_receipt(flight->notices, orders->receipts[i]);
        triggers_take_receipt(flight->triggers, orders->receipts[i], read_clocks());
    }
}

struct look {
    struct triggers *triggers;
    struct moment now;
};

static void match_open_spans(void *context, struct batch *spans)
{
    const struct look *look = context;
    triggers_match_open(look->triggers, spans, look->now);
}

void flight_tick(struct flight *flight)
{
    struct look look = {flight->triggers, read_clocks()};
    if (triggers_want_open_spans(look.triggers, look.now)) {
        live_spans_visit(flight->options.drain, flight->span_builder, match_open_spans, &look);
        triggers_end_look(look.triggers, look.now);
    }
}

static bool concerns_this_host(const struct flight *flight, const char *source)
{
    struct error err;
    struct where *where = where_parse(source, &err);
    struct event_process known = host_process(flight->options.drain->host);
    bool concerns = where != NULL && where_may_match(where, &known);
    where_free(where);
    return concerns;
}

/* Saves this host's part of each firing for which the server's word cannot be awaited. Returns how
 * long it is until the next is to be decided. */
static int64_t decide_firings(struct flight *flight, bool is_away, int64_t now_ns)
{
    int64_t wait_ns = INT64_MAX;
    struct held_firing *held;
    for (size_t i = 0; (held = notices_firing_at(flight->notices, i)) != NULL; i++) {
        const Tailrace__Firing *firing = held->firing;
        if (held->is_decided) {
            continue;
        }
        int64_t left_ns = window_shift_ns(firing->fired_ns, RECEIPT_PATIENCE_NS - now_ns);
        if (left_ns > 0 && firing->trigger != NULL && !firing->is_saved && !is_away &&
            !flight->is_stopping) {
            wait_ns = MIN(wait_ns, left_ns);
            continue;
        }
        held->is_decided = true;
        if (concerns_this_host(flight, firing->where)) {
            notices_set_saved(flight->notices, held);
            snapshots_add(flight->snapshots, firing->snapshot,
                          (struct window){firing->from_ns, firing->to_ns}, firing->where);
        }
    }
    return wait_ns;
}

struct flight_wait flight_work(struct flight *flight)
{
    struct uplink_status link = uplink_status(flight->options.uplink);
    bool is_away = !link.is_up && link.failure[0] != '\0';
    struct moment now = read_clocks();
    for (Tailrace__Firing *firing;
         (firing = crashes_take(flight->crashes, flight->options.ring, now)) != NULL;) {
        snapshots_add_crash(flight->snapshots, firing->snapshot,
                            (struct window){firing->from_ns, firing->to_ns});
        add_firing(flight, firing);
    }
    int64_t decide_ns = decide_firings(flight, is_away, now.wall_ns);
    struct snapshots_wait shipping =
        snapshots_work(flight->snapshots, !is_away && !flight->is_stopping);

    Tailrace__Reach reach = ring_reach(flight->options.ring);
    struct spool_status spool = spool_status(flight->outbox->spool);
    GBytes *message = notices_update(flight->notices, &reach, &spool, now.steady_ns);
    if (message != NULL) {
        uplink_set_notices(flight->options.uplink, message);
    }
    return (struct flight_wait){
        .ns = MIN(decide_ns, shipping.ns),
        .for_acks = shipping.for_room || notices_await_frames(flight->notices),
        .for_receipts = notices_await_receipts(flight->notices),
    };
}

void flight_begin_stop(struct flight *flight, int64_t patience_ns)
{
    flight->is_stopping = true;
    snapshots_cut_off(flight->snapshots, clock_wall_ns() + patience_ns);
}

struct flight_status flight_status(const struct flight *flight)
{
    return (struct flight_status){
        .reach = ring_reach(flight->options.ring),
        .snapshots = snapshots_count(flight->snapshots),
        .firings = flight->firings,
    };
}
