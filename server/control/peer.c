#include "proto/message.h"
#include "server/control/peer_state.h"
#include "server/control/shift.h"

#define CLOCK_PATIENCE_NS NS_PER_SECOND

static bool take_held_notices(void *context);

static void give_up_on(struct control *control, const char *name)
{
    for (size_t i = 0; i < control->album.list->len; i++) {
        struct snapshot *snapshot = control->album.list->pdata[i];
        snapshot_host *host = snapshot_find_awaited(snapshot, name);
        if (host != NULL) {
            host->answer = KEPT(ANSWER__UNSUPPORTED);
            control_revise(control, snapshot, host);
        }
    }
}

struct peer *peer_open(struct control *control, const struct store_host *host, bool takes_orders,
                       void (*wake)(void *context), void *context)
{
    struct peer *peer = g_new(struct peer, 1);
    *peer = (struct peer){
        .control = control,
        .host = g_strdup(host->name),
        .labels = g_strdupv(host->labels),
        .wake = wake,
        .context = context,
        .takes_orders = takes_orders,
        .opened_ns = clock_steady_ns(),
        .presence = {.connected_ns = clock_wall_ns()},
        .errand = {.run = take_held_notices, .context = peer},
        .receipts = g_array_new(false, false, sizeof(struct owed_receipt)),
    };
    GPtrArray *links = g_hash_table_lookup(control->peers, peer->host);
    if (links == NULL) {
        links = g_ptr_array_new();
        g_hash_table_insert(control->peers, g_strdup(peer->host), links);
    }
    g_ptr_array_add(links, peer);
    if (peers_take_no_orders(control, peer->host)) {
        give_up_on(control, peer->host);
    }
    return peer;
}

void peer_close(struct peer *peer)
{
    GPtrArray *links = g_hash_table_lookup(peer->control->peers, peer->host);
    g_ptr_array_remove(links, peer);
    if (links->len == 0) {
        g_hash_table_remove(peer->control->peers, peer->host);
    }
    g_clear_pointer(&peer->early_notices, g_byte_array_unref);
    control_cancel(peer->control, &peer->errand);
    g_clear_pointer(&peer->held_notices, g_byte_array_unref);
    g_array_unref(peer->receipts);
    g_strfreev(peer->labels);
    g_free(peer->host);
    g_free(peer);
}

void peer_set_clock(struct peer *peer, struct clock_offset offset)
{
    int64_t shift_ns = shift_update(peer->shift_ns, offset);
    if (peer->is_timed && shift_ns == peer->shift_ns) {
        return;
    }
    peer->is_timed = true;
    peer->shift_ns = shift_ns;
    peer->plan_version = 0;
    g_autoptr(GByteArray) early = g_steal_pointer(&peer->early_notices);
    Tailrace__Notices *notices =
        early == NULL ? NULL : tailrace__notices__unpack(NULL, early->len, early->data);
    if (notices != NULL) {
        peer_take_notices(peer, notices);
        message_free(notices);
    }
    peer_wake_if_owed(peer);
}

void peer_tick(struct peer *peer)
{
    if (!peer->is_timed && clock_steady_ns() - peer->opened_ns >= CLOCK_PATIENCE_NS) {
        peer_set_clock(peer, (struct clock_offset){0});
    }
    if (plan_drop_ended(&peer->control->plan, clock_wall_ns())) {
        peers_wake(peer->control);
    }
    keeper_save(&peer->control->keeper);
    /* Other servers would take it for missing. */
    if (peer->hurried_ns != peer->presence.shipped_ns && peer_count_open_orders(peer) > 0) {
        peer->hurried_ns = peer->presence.shipped_ns;
        census_hurry(peer->control->options.census, peer->host);
    }
}

void peer_note_frame(struct peer *peer)
{
    peer->presence.shipped_ns = clock_wall_ns();
}

/* Notices. */

static void owe_receipt(struct peer *peer, struct owed_receipt receipt)
{
    const struct snapshot *snapshot = album_find(&peer->control->album, receipt.snapshot);
    receipt.revision = snapshot != NULL ? snapshot->kept->revision : 0;
    if (snapshot != NULL && snapshot_find_awaited(snapshot, peer->host) != NULL) {
        receipt.ordered_revision = snapshot->kept->first_revision;
    }
    for (size_t i = 0; i < peer->receipts->len; i++) {
        const struct owed_receipt *owed = &g_array_index(peer->receipts, struct owed_receipt, i);
        if (owed->snapshot == receipt.snapshot && owed->is_for_part == receipt.is_for_part) {
            return;
        }
    }
    if (peer->receipts->len < RECEIPTS_MAX) {
        g_array_append_val(peer->receipts, receipt);
    }
}

/* False if it must wait. */
static bool take_own_firing(struct peer *peer, Tailrace__Firing firing)
{
    firing.fired_ns = shift_back(firing.fired_ns, peer->shift_ns);
    firing.from_ns = shift_back(firing.from_ns, peer->shift_ns);
    firing.to_ns = shift_back(firing.to_ns, peer->shift_ns);
    if (!take_firing(peer->control, peer->host, &firing, clock_wall_ns())) {
        return false;
    }
    owe_receipt(peer, (struct owed_receipt){firing.snapshot, .trigger_id = firing.trigger_id});
    return true;
}

static void take_part(struct peer *peer, const Tailrace__Part *part)
{
    struct snapshot *snapshot = album_find(&peer->control->album, part->snapshot);
    snapshot_host *host = snapshot == NULL ? NULL : snapshot_find_awaited(snapshot, peer->host);
    if (host != NULL) {
        peer_fix_shift(peer, snapshot, host);
        snapshot_answer(snapshot, host, part->complete_from_ns, part->events);
        control_revise(peer->control, snapshot, host);
    }
    owe_receipt(peer, (struct owed_receipt){part->snapshot, .is_for_part = true});
}

static bool may_have_a_part(const struct peer *peer, const struct snapshot *snapshot,
                            int64_t now_ns)
{
    int64_t to_ns = snapshot->kept->to_ns;
    return peer->reach.since_ns < to_ns && (peer->reach.events > 0 || now_ns < to_ns);
}

bool peer_is_wanted(const struct peer *peer, struct snapshot *snapshot, int64_t now_ns)
{
    /* In a cluster, it may have been taken before this link was known there. */
    bool was_connected =
        snapshot->server != 0 && peer->presence.connected_ns < snapshot->kept->taken_ns;
    return !snapshot->kept->is_alone &&
           (was_connected || (peer->has_reach && may_have_a_part(peer, snapshot, now_ns))) &&
           snapshot_is_still_ordered(snapshot, now_ns) &&
           snapshot_find_host(snapshot, peer->host) == NULL &&
           snapshot_concerns(snapshot, peer->host, peer->labels);
}

/* The host was not expected, as after a long absence or at its first start. */
static void join_snapshots(struct peer *peer, int64_t now_ns)
{
    struct album *album = &peer->control->album;
    for (size_t i = 0; i < album->list->len; i++) {
        struct snapshot *snapshot = album->list->pdata[i];
        if (peer_is_wanted(peer, snapshot, now_ns) &&
            album_add_hosts(album, snapshot, (const char *[]){peer->host}, 1)) {
            control_revise(peer->control, snapshot, snapshot_find_host(snapshot, peer->host));
            peer_forget_orders(peer);
        }
    }
}

static void take_reach(struct peer *peer, const Tailrace__Reach *reach)
{
    bool is_first = !peer->has_reach;
    peer->has_reach = true;
    peer->reach = *reach;
    peer->reach.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&tailrace__reach__descriptor);
    peer->reach.has_since_ns = true;
    peer->reach.since_ns = shift_back(reach->since_ns, peer->shift_ns);
    if (is_first) {
        join_snapshots(peer, clock_wall_ns());
        census_hurry(peer->control->options.census, peer->host);
    }
}

/* Replaces what `*held` had. */
static void hold(GByteArray **held, const Tailrace__Notices *notices)
{
    g_clear_pointer(held, g_byte_array_unref);
    *held = g_byte_array_new();
    message_append(*held, &notices->base);
}

/* A part may be of one of the firings, so it waits as long as any of those. */
static bool take_held_notices(void *context)
{
    struct peer *peer = context;
    g_autoptr(GByteArray) held = g_steal_pointer(&peer->held_notices);
    Tailrace__Notices *notices = tailrace__notices__unpack(NULL, held->len, held->data);
    Tailrace__Firing *undecided[NOTICES_FIRINGS_MAX];
    Tailrace__Notices rest = *notices;
    rest.firings = undecided;
    rest.n_firings = 0;
    for (size_t i = 0; i < notices->n_firings; i++) {
        if (!take_own_firing(peer, *notices->firings[i])) {
            undecided[rest.n_firings++] = notices->firings[i];
        }
    }
    peer->is_undecided = rest.n_firings > 0;
    if (peer->is_undecided) {
        hold(&peer->held_notices, &rest);
    }
    for (size_t i = 0; !peer->is_undecided && i < notices->n_parts; i++) {
        take_part(peer, notices->parts[i]);
    }
    message_free(notices);
    peer_wake_if_owed(peer);
    return !peer->is_undecided;
}

void peer_take_notices(struct peer *peer, const Tailrace__Notices *notices)
{
    if (!peer->takes_orders) {
        return;
    }
    if (!peer->is_timed) {
        hold(&peer->early_notices, notices);
        return;
    }
    if (notices->reach != NULL) {
        take_reach(peer, notices->reach);
    }
    if (notices->n_firings > 0 || notices->n_parts > 0) {
        hold(&peer->held_notices, notices);
        control_run(peer->control, &peer->errand);
    }
    peer_wake_if_owed(peer);
}
