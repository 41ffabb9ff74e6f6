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

/* The same at another server. */
static const host_entry *find_peer_elsewhere(const struct control *control, const char *host)
{
    const host_entry *entry = NULL;
    for (size_t i = 0; (entry = census_find(control->options.census, host, i)) != NULL; i++) {
        if (entry->has_connected_ns) {
            break;
        }
    }
    return entry;
}

static bool find_presence(const void *control, const char *host, struct presence *link)
{
    const struct peer *peer = find_peer(control, host);
    const host_entry *entry = find_peer_elsewhere(control, host);
    if (entry != NULL && (peer == NULL || entry->connected_ns > peer->presence.connected_ns)) {
        *link = (struct presence){entry->connected_ns, entry->shipped_ns};
    } else if (peer != NULL) {
        *link = peer->presence;
    }
    return peer != NULL || entry != NULL;
}

struct snapshot_moment peers_moment(const struct control *control, int64_t now_ns)
{
    return (struct snapshot_moment){now_ns, find_presence, control};
}

bool peers_take_no_orders(const struct control *control, const char *host)
{
    bool is_connected = g_hash_table_contains(control->peers, host) ||
                        census_find(control->options.census, host, 0) != NULL;
    return is_connected && find_peer(control, host) == NULL &&
           find_peer_elsewhere(control, host) == NULL;
}

void peers_order_again(struct control *control, const char *host)
{
    const GPtrArray *links = g_hash_table_lookup(control->peers, host);
    for (size_t i = 0; links != NULL && i < links->len; i++) {
        peer_forget_orders(links->pdata[i]);
        peer_wake_if_owed(links->pdata[i]);
    }
}

static void add_wanted(struct control *control, struct snapshot *snapshot)
{
    int64_t now_ns = clock_wall_ns();
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, control->peers);
    for (void *name = NULL, *value = NULL; g_hash_table_iter_next(&iterator, &name, &value);) {
        const GPtrArray *links = value;
        if (peer_is_wanted(links->pdata[links->len - 1], snapshot, now_ns)) {
            g_ptr_array_add(names, name);
        }
    }
    if (names->len > 0 &&
        album_add_hosts(&control->album, snapshot, (const char **)names->pdata, names->len)) {
        for (size_t i = 0; i < names->len; i++) {
            control_revise(control, snapshot, snapshot_find_host(snapshot, names->pdata[i]));
        }
    }
}

void peers_enlist(struct control *control, struct snapshot *snapshot)
{
    if (!snapshot->kept->is_alone) {
        add_wanted(control, snapshot);
    }
    for (size_t i = 0; i < snapshot->kept->n_hosts; i++) {
        snapshot_host *host = snapshot->kept->hosts[i];
        if (host->answer == KEPT(ANSWER__AWAITED) &&
            g_hash_table_contains(control->peers, host->name) &&
            peers_take_no_orders(control, host->name)) {
            host->answer = KEPT(ANSWER__UNSUPPORTED);
            control_revise(control, snapshot, host);
        }
    }
}

void control_describe_host(const struct control *control, host_entry *entry)
{
    const struct peer *peer = find_peer(control, entry->name);
    if (peer != NULL) {
        MESSAGE_SET(entry, connected_ns, peer->presence.connected_ns);
        MESSAGE_SET(entry, shipped_ns, peer->presence.shipped_ns);
        entry->reach = peer->has_reach ? (Tailrace__Reach *)&peer->reach : NULL;
    }
}
