#include "server/cluster/upkeep/leases.h"

#include "common/base/hash.h"
#include "proto/cluster.pb-c.h"
#include "server/cluster/log/value.h"
#include "server/store/store.h"

#include <inttypes.h>

#define SERVER_START "server."
#define LEASE_START "lease."

enum {
    DEAD_BEATS = 6,
    FORGOTTEN_BEATS = 60,
    /* So often a holder reads its leases, since no watcher is told of a key that NATS has lost. */
    RENEWALS_PER_CHECK = 10,
    VALUE_ARENA_BYTES = 64 << 10,
};

struct peer {
    uint64_t id; /* First, as the table's key. */
    uint64_t revision;
    uint64_t seen_beat;
    bool can_seal;
    bool has_left;
};

struct leases {
    struct board *board;
    uint64_t server;
    size_t partitions;
    void (*gained)(void *context);
    void *context;
    uint64_t renewals; /* For leases_renew() alone. */

    GMutex lock; /* For what follows. */
    struct arena *arena;
    uint64_t beat;
    GHashTable *peers; /* With this server. */
    uint64_t holders[STORE_PARTITIONS_MAX];
};

/* Watching. */

static const void *decode(struct leases *leases, const struct board_entry *entry,
                          enum record_type type, const ProtobufCMessageDescriptor *descriptor)
{
    struct error ignored;
    arena_reset(leases->arena);
    return entry->value == NULL
               ? NULL
               : value_decode(entry->value, entry->key, type, descriptor, leases->arena, &ignored);
}

static void see_server(void *context, const struct board_entry *entry)
{
    struct leases *leases = context;
    uint64_t id = g_ascii_strtoull(entry->key + strlen(SERVER_START), NULL, 16);
    g_mutex_lock(&leases->lock);
    const Tailrace__Presence *says =
        decode(leases, entry, RECORD_PRESENCE, &tailrace__presence__descriptor);
    leases->beat += id == leases->server;
    struct peer peer = {id, entry->revision, leases->beat, says != NULL && says->can_seal,
                        says == NULL || says->has_left};
    g_hash_table_add(leases->peers, g_memdup2(&peer, sizeof peer));
    g_mutex_unlock(&leases->lock);
}

/* With the lock. 0 if there is none. */
static uint64_t read_holder(struct leases *leases, const struct board_entry *entry)
{
    const Tailrace__Lease *says = decode(leases, entry, RECORD_LEASE, &tailrace__lease__descriptor);
    return says == NULL ? 0 : says->server;
}

static void see_lease(void *context, const struct board_entry *entry)
{
    struct leases *leases = context;
    uint64_t partition = g_ascii_strtoull(entry->key + strlen(LEASE_START), NULL, 10);
    if (partition >= leases->partitions) {
        return;
    }
    g_mutex_lock(&leases->lock);
    leases->holders[partition] = read_holder(leases, entry);
    bool is_own = leases->holders[partition] == leases->server;
    g_mutex_unlock(&leases->lock);
    if (is_own) {
        leases->gained(leases->context);
    }
}

struct leases *leases_new(struct board *board, uint64_t server, size_t partitions,
                          void (*gained)(void *context), void *context)
{
    struct leases *leases = g_new(struct leases, 1);
    *leases = (struct leases){
        .board = board,
        .server = server,
        .partitions = partitions,
        .gained = gained,
        .context = context,
        .arena = arena_new(VALUE_ARENA_BYTES),
        .peers = g_hash_table_new_full(hash_int64, g_int64_equal, g_free, NULL),
    };
    g_mutex_init(&leases->lock);
    board_watch(board, SERVER_START, see_server, leases);
    board_watch(board, LEASE_START, see_lease, leases);
    return leases;
}

void leases_free(struct leases *leases)
{
    if (leases != NULL) {
        board_unwatch(leases->board, leases);
        g_hash_table_unref(leases->peers);
        arena_free(leases->arena);
        g_mutex_clear(&leases->lock);
        g_free(leases);
    }
}

/* Judging. These have the lock. */

static bool is_alive(const struct leases *leases, const struct peer *peer)
{
    return peer != NULL && !peer->has_left && leases->beat - peer->seen_beat < DEAD_BEATS;
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* Their ids, in order. */
static GArray *list_living(const struct leases *leases, bool must_seal)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, leases->peers);
    for (void *item = NULL; g_hash_table_iter_next(&iterator, &item, NULL);) {
        const struct peer *peer = item;
        if (is_alive(leases, peer) && (peer->can_seal || !must_seal)) {
            g_array_append_vals(ids, &peer->id, 1);
        }
    }
    g_array_sort(ids, compare_ids);
    return ids;
}

static GArray *list_sealers(const struct leases *leases)
{
    GArray *ids = list_living(leases, true);
    if (ids->len > 0) {
        return ids;
    }
    g_array_unref(ids);
    return list_living(leases, false);
}

/* A holder hands a lease on, and only a dead one's is taken. */
static bool is_ours_to_move(const struct leases *leases, uint64_t holder, uint64_t heir)
{
    if (holder == leases->server) {
        return heir != holder;
    }
    return heir == leases->server && !is_alive(leases, g_hash_table_lookup(leases->peers, &holder));
}

bool leases_holds(struct leases *leases, size_t partition)
{
    g_mutex_lock(&leases->lock);
    bool holds = leases->holders[partition] == leases->server;
    g_mutex_unlock(&leases->lock);
    return holds;
}

bool leases_is_alive(struct leases *leases, uint64_t server)
{
    g_mutex_lock(&leases->lock);
    bool lives =
        server == leases->server || is_alive(leases, g_hash_table_lookup(leases->peers, &server));
    g_mutex_unlock(&leases->lock);
    return lives;
}

bool leases_is_steward(struct leases *leases)
{
    g_mutex_lock(&leases->lock);
    g_autoptr(GArray) ids = list_sealers(leases);
    g_mutex_unlock(&leases->lock);
    return ids->len > 0 && g_array_index(ids, uint64_t, 0) == leases->server;
}

size_t leases_count_servers(struct leases *leases)
{
    g_mutex_lock(&leases->lock);
    g_autoptr(GArray) ids = list_living(leases, false);
    g_mutex_unlock(&leases->lock);
    return ids->len;
}

/* Writing. */

static bool write_presence(struct leases *leases, bool can_seal, bool has_left, struct error *err)
{
    Tailrace__Presence presence = TAILRACE__PRESENCE__INIT;
    presence.can_seal = can_seal;
    MESSAGE_SET(&presence, has_left, has_left);
    g_autofree char *key = g_strdup_printf(SERVER_START "%016" PRIx64, leases->server);
    g_autoptr(GBytes) value = value_encode(RECORD_PRESENCE, &presence.base);
    return board_put(leases->board, &(struct board_entry){key, value, BOARD_ANY_REVISION}, err) ==
           BOARD_WRITTEN;
}

static bool move_if_due(struct leases *leases, size_t partition, uint64_t heir, struct error *err)
{
    g_mutex_lock(&leases->lock);
    bool holds = leases->holders[partition] == leases->server;
    bool is_due = is_ours_to_move(leases, leases->holders[partition], heir) ||
                  (holds && leases->renewals % RENEWALS_PER_CHECK == 0);
    g_mutex_unlock(&leases->lock);
    if (!is_due) {
        return true;
    }
    g_autofree char *key = g_strdup_printf(LEASE_START "%zu", partition);
    struct board_entry entry;
    if (!board_get(leases->board, key, &entry, err)) {
        return false;
    }
    g_mutex_lock(&leases->lock);
    is_due = (holds && entry.value == NULL) ||
             is_ours_to_move(leases, read_holder(leases, &entry), heir);
    g_mutex_unlock(&leases->lock);
    g_bytes_unref(entry.value);
    Tailrace__Lease lease = TAILRACE__LEASE__INIT;
    lease.server = heir;
    g_autoptr(GBytes) value = value_encode(RECORD_LEASE, &lease.base);
    entry.value = value;
    return !is_due || board_put(leases->board, &entry, err) != BOARD_FAILED;
}

/* One for each call is quick enough. */
static bool forget_one_dead(struct leases *leases, struct error *err)
{
    struct peer dead = {0};
    g_mutex_lock(&leases->lock);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, leases->peers);
    for (void *item = NULL; dead.revision == 0 && g_hash_table_iter_next(&iterator, &item, NULL);) {
        if (leases->beat - ((const struct peer *)item)->seen_beat > FORGOTTEN_BEATS) {
            dead = *(const struct peer *)item;
            g_hash_table_iter_remove(&iterator);
        }
    }
    g_mutex_unlock(&leases->lock);
    return dead.revision == 0 || !leases_is_steward(leases) ||
           board_forget(leases->board, dead.revision, err);
}

bool leases_renew(struct leases *leases, bool can_seal, struct error *err)
{
    leases->renewals++;
    if (!write_presence(leases, can_seal, false, err)) {
        return false;
    }
    g_mutex_lock(&leases->lock);
    g_autoptr(GArray) sealers = list_sealers(leases);
    g_mutex_unlock(&leases->lock);
    for (size_t i = 0; sealers->len > 0 && i < leases->partitions; i++) {
        if (!move_if_due(leases, i, g_array_index(sealers, uint64_t, i % sealers->len), err)) {
            return false;
        }
    }
    return forget_one_dead(leases, err);
}

void leases_leave(struct leases *leases)
{
    struct error ignored;
    (void)write_presence(leases, false, true, &ignored);
}
