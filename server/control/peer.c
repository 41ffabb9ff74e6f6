#include "server/control/peer.h"

#include "proto/message.h"
#include "server/control/shift.h"
#include "server/control/state.h"

#define CLOCK_PATIENCE_NS NS_PER_SECOND

struct peer {
    struct control *control;
    GList place;
    void (*wake)(void *context);
    void *context;
    bool takes_orders;
    int64_t opened_ns;
    bool is_timed;
    int64_t shift_ns;
    uint64_t plan_version;
};

static void wake(const struct peer *peer)
{
    if (peer->takes_orders && peer->is_timed) {
        peer->wake(peer->context);
    }
}

void peers_wake(struct control *control)
{
    for (GList *place = control->peers.head; place != NULL; place = place->next) {
        wake(place->data);
    }
}

struct peer *peer_open(struct control *control, const Tailrace__Hello *hello,
                       void (*wake_link)(void *context), void *context)
{
    struct peer *peer = g_new(struct peer, 1);
    *peer = (struct peer){
        .control = control,
        .place = {.data = peer},
        .wake = wake_link,
        .context = context,
        .takes_orders = hello->takes_orders,
        .opened_ns = clock_steady_ns(),
    };
    g_queue_push_tail_link(&control->peers, &peer->place);
    return peer;
}

void peer_close(struct peer *peer)
{
    g_queue_unlink(&peer->control->peers, &peer->place);
    g_free(peer);
}

void peer_set_clock(struct peer *peer, struct clock_offset offset)
{
    int64_t shift_ns = shift_update(peer->shift_ns, offset);
    if (!peer->is_timed || shift_ns != peer->shift_ns) {
        peer->is_timed = true;
        peer->shift_ns = shift_ns;
        peer->plan_version = 0;
        wake(peer);
    }
}

void peer_tick(struct peer *peer)
{
    if (!peer->is_timed && clock_steady_ns() - peer->opened_ns >= CLOCK_PATIENCE_NS) {
        peer_set_clock(peer, (struct clock_offset){0});
    }
    if (plan_drop_ended(&peer->control->plan, clock_wall_ns())) {
        peers_wake(peer->control);
    }
}

void peer_append_orders(struct peer *peer, GByteArray *out)
{
    struct plan *plan = &peer->control->plan;
    if (!peer->takes_orders || !peer->is_timed || peer->plan_version == plan->version) {
        return;
    }
    if (plan_drop_ended(plan, clock_wall_ns())) {
        peers_wake(peer->control);
    }
    struct plan_message room;
    Tailrace__Orders orders = TAILRACE__ORDERS__INIT;
    orders.plan = plan_describe(plan, peer->shift_ns, &room);
    peer->plan_version = plan->version;
    Tailrace__Down down = TAILRACE__DOWN__INIT;
    down.orders = &orders;
    message_append(out, &down.base);
}
