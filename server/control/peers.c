/* The links of all hosts. */
#include "server/control/peer_state.h"

void peers_wake(struct control *control)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, control->peers);
    for (void *value = NULL; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const GPtrArray *links = value;
        for (size_t i = 0; i < links->len; i++) {
            peer_wake_if_owed(links->pdata[i]);
        }
    }
}

/* The newest link that takes orders, or NULL. */
static const struct peer *find_peer(const struct control *control, const char *host)
{
    const GPtrArray *links = g_hash_table_lookup(control->peers, host);
    for (size_t i = links != NULL ? links->len : 0; i-- > 0;) {
        const struct peer *peer = links->pdata[i];
        if (peer->takes_orders) {
            return peer;
        }
    }
    return NULL;
}

static const struct presence *find_presence(const void *control, const char *host)
{
    const struct peer *peer = find_peer(control, host);
    return peer != NULL ? &peer->presence : NULL;
}

struct snapshot_moment peers_moment(const struct control *control, int64_t now_ns)
{
    return (struct snapshot_moment){now_ns, find_presence, control};
}

bool peers_take_no_orders(const struct control *control, const char *host)
{
    return g_hash_table_contains(control->peers, host) && find_peer(control, host) == NULL;
}

void control_write_reach(const struct control *control, const char *host, struct json *json)
{
    const struct peer *peer = find_peer(control, host);
    if (peer != NULL && peer->has_reach) {
        orders_write_reach(json, &peer->reach, clock_wall_ns());
    }
}
