/* What a collector is owed, and the message that tells it. */
#include "proto/message.h"
#include "server/control/peer_state.h"

struct orders_message {
    Tailrace__Orders orders;
    struct plan_message plan;
    Tailrace__SnapshotOrder snapshots[ORDERS_SNAPSHOTS_MAX];
    Tailrace__SnapshotOrder *snapshot_list[ORDERS_SNAPSHOTS_MAX];
    Tailrace__Receipt receipts[RECEIPTS_MAX];
    Tailrace__Receipt *receipt_list[RECEIPTS_MAX];
};

static uint64_t newest_revision(const struct album *album)
{
    const GPtrArray *list = album->list;
    return list->len == 0 ? 0
                          : ((struct snapshot *)list->pdata[list->len - 1])->kept->first_revision;
}

static bool is_ready(const struct peer *peer, size_t receipt)
{
    const struct owed_receipt *owed = &g_array_index(peer->receipts, struct owed_receipt, receipt);
    return owed->revision <= peer->control->keeper.saved_revision &&
           owed->ordered_revision <= peer->ordered_revision;
}

size_t peer_count_open_orders(struct peer *peer)
{
    size_t count = peer->open_order_count;
    peer->open_order_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct snapshot *snapshot = album_find(&peer->control->album, peer->open_orders[i]);
        if (snapshot != NULL && snapshot_find_awaited(snapshot, peer->host) != NULL) {
            peer->open_orders[peer->open_order_count++] = peer->open_orders[i];
        }
    }
    return peer->open_order_count;
}

void peer_forget_orders(struct peer *peer)
{
    peer->ordered_revision = 0;
    peer->open_order_count = 0;
}

static bool has_room_for_an_order(struct peer *peer)
{
    return peer->open_order_count < OPEN_ORDERS_MAX ||
           peer_count_open_orders(peer) < OPEN_ORDERS_MAX;
}

/* The index of the first snapshot that it has not been told of. */
static size_t find_untold(const struct peer *peer)
{
    const GPtrArray *list = peer->control->album.list;
    size_t index = list->len;
    while (index > 0 && ((struct snapshot *)list->pdata[index - 1])->kept->first_revision >
                            peer->ordered_revision) {
        index--;
    }
    return index;
}

/* The next snapshot from `*index` on that it must be ordered to take now, or NULL. */
static struct snapshot *find_wanted(struct peer *peer, size_t *index, int64_t now_ns)
{
    const struct album *album = &peer->control->album;
    for (; *index < album->list->len; ++*index) {
        struct snapshot *snapshot = album->list->pdata[*index];
        if (snapshot_is_still_ordered(snapshot, now_ns) &&
            snapshot_find_awaited(snapshot, peer->host) != NULL) {
            return !peer->is_undecided && has_room_for_an_order(peer) ? snapshot : NULL;
        }
    }
    peer->ordered_revision = newest_revision(album);
    return NULL;
}

void peer_wake_if_owed(struct peer *peer)
{
    if (!peer->takes_orders || !peer->is_timed) {
        return;
    }
    size_t index = find_untold(peer);
    bool is_owed = peer->plan_version != peer->control->plan.version ||
                   find_wanted(peer, &index, clock_wall_ns()) != NULL;
    for (size_t i = 0; !is_owed && i < peer->receipts->len; i++) {
        is_owed = is_ready(peer, i);
    }
    if (is_owed) {
        peer->is_woken = true;
        peer->wake(peer->context);
    }
}

void peer_fix_shift(const struct peer *peer, struct snapshot *snapshot, snapshot_host *host)
{
    if (!host->has_shift_ns) {
        host->has_shift_ns = true;
        host->shift_ns = peer->shift_ns;
        if (host->shift_ns != 0) {
            control_revise(peer->control, snapshot, host);
        }
    }
}

static void add_snapshots(struct peer *peer, struct orders_message *message, int64_t now_ns)
{
    size_t index = find_untold(peer);
    for (struct snapshot *snapshot; (snapshot = find_wanted(peer, &index, now_ns)) != NULL;
         index++) {
        size_t count = message->orders.n_snapshots;
        if (count == ORDERS_SNAPSHOTS_MAX) {
            return;
        }
        snapshot_host *host = snapshot_find_awaited(snapshot, peer->host);
        peer_fix_shift(peer, snapshot, host);
        Tailrace__SnapshotOrder *order = &message->snapshots[count];
        tailrace__snapshot_order__init(order);
        MESSAGE_SET(order, id, snapshot->kept->id);
        MESSAGE_SET(order, from_ns, snapshot->kept->from_ns + host->shift_ns);
        MESSAGE_SET(order, to_ns, snapshot->kept->to_ns + host->shift_ns);
        order->where = snapshot->kept->where;
        message->snapshot_list[message->orders.n_snapshots++] = order;
        peer->ordered_revision = snapshot->kept->first_revision;
        peer->open_orders[peer->open_order_count++] = order->id;
    }
}

static void add_receipts(struct peer *peer, struct orders_message *message, int64_t now_ns)
{
    const struct control *control = peer->control;
    guint waiting = 0;
    for (size_t i = 0; i < peer->receipts->len; i++) {
        struct owed_receipt owed = g_array_index(peer->receipts, struct owed_receipt, i);
        if (!is_ready(peer, i)) {
            g_array_index(peer->receipts, struct owed_receipt, waiting++) = owed;
            continue;
        }
        const struct trigger *trigger = plan_find_trigger(&control->plan, owed.trigger_id);
        Tailrace__Receipt *receipt = &message->receipts[message->orders.n_receipts];
        tailrace__receipt__init(receipt);
        MESSAGE_SET(receipt, snapshot, owed.snapshot);
        MESSAGE_SET(receipt, is_for_part, owed.is_for_part);
        if (trigger != NULL) {
            MESSAGE_SET(receipt, quiet_ns,
                        album_quiet_ns(&control->album, &trigger->settings, now_ns));
        }
        message->receipt_list[message->orders.n_receipts++] = receipt;
    }
    g_array_set_size(peer->receipts, waiting);
}

void peer_append_orders(struct peer *peer, GByteArray *out)
{
    if (!peer->is_woken) {
        return;
    }
    struct plan *plan = &peer->control->plan;
    int64_t now_ns = clock_wall_ns();
    if (plan_drop_ended(plan, now_ns)) {
        peers_wake(peer->control);
    }
    g_autofree struct orders_message *message = g_new(struct orders_message, 1);
    Tailrace__Orders *orders = &message->orders;
    tailrace__orders__init(orders);
    orders->snapshots = message->snapshot_list;
    orders->receipts = message->receipt_list;
    if (peer->plan_version != plan->version) {
        orders->plan = plan_describe(plan, peer->shift_ns, &message->plan);
        peer->plan_version = plan->version;
    }
    add_snapshots(peer, message, now_ns);
    add_receipts(peer, message, now_ns);
    Tailrace__Down down = TAILRACE__DOWN__INIT;
    down.orders = orders;
    message_append(out, &down.base);
    peer->is_woken = false;
    peer_wake_if_owed(peer);
}
