#include "common/base/hash.h"
#include "common/base/log.h"
#include "server/cluster/state.h"
#include "server/store/unread.h"

#define RETRY_NS (5 * NS_PER_SECOND)
#define SWEEP_EVERY_NS NS_PER_HOUR

enum {
    DOOMED_MAX = 100000, /* More are left to a sweep. */
    STEP_REQUESTS = 16,
};

struct doomed {
    int64_t due_ns;
    char key[];
};

struct janitor {
    struct cluster *cluster;
    /* For each partition. */
    int64_t sweep_ns[STORE_PARTITIONS_MAX];
    uint64_t unread_end[STORE_PARTITIONS_MAX]; /* Where one has failed in this pass, or 0. */
    int64_t pass_ns;                           /* When those are tried again. */
};

void janitor_doom(struct cluster *cluster, const struct partition *partition, const char *name)
{
    size_t size = strlen(partition->folder) + strlen(name) + 1;
    struct doomed *doomed = g_malloc(sizeof *doomed + size);
    doomed->due_ns = clock_steady_ns() + MIN(cluster->linger_ns, NS_PER_HOUR);
    g_snprintf(doomed->key, size, "%s%s", partition->folder, name);
    g_mutex_lock(&cluster->doomed_lock);
    if (cluster->doomed.length < DOOMED_MAX) {
        g_queue_push_tail(&cluster->doomed, g_steal_pointer(&doomed));
    }
    g_mutex_unlock(&cluster->doomed_lock);
    g_free(doomed);
}

void janitor_clear(struct cluster *cluster)
{
    g_queue_clear_full(&cluster->doomed, g_free);
}

static bool delete_due(struct cluster *cluster, bool *has_more, struct error *err)
{
    for (size_t i = 0; i < STEP_REQUESTS; i++) {
        g_mutex_lock(&cluster->doomed_lock);
        struct doomed *doomed = g_queue_peek_head(&cluster->doomed);
        g_mutex_unlock(&cluster->doomed_lock);
        if (doomed == NULL || doomed->due_ns > clock_steady_ns()) {
            return true;
        }
        if (!bucket_delete(cluster->bucket, doomed->key, err)) {
            return false;
        }
        g_mutex_lock(&cluster->doomed_lock);
        g_free(g_queue_pop_head(&cluster->doomed));
        g_mutex_unlock(&cluster->doomed_lock);
    }
    *has_more = true;
    return true;
}

static void doom_unlisted(struct cluster *cluster, const struct partition *partition,
                          const struct manifest *manifest, const GPtrArray *keys)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(hash_str, g_str_equal);
    for (size_t i = 0; i < manifest->says->n_segments; i++) {
        g_hash_table_add(listed, manifest->says->segments[i]->name);
    }
    if (manifest->says->marks != NULL) {
        g_hash_table_add(listed, manifest->says->marks);
    }
    for (size_t i = 0; i < keys->len; i++) {
        if (!g_str_has_prefix(keys->pdata[i], partition->folder)) {
            continue;
        }
        const char *name = (const char *)keys->pdata[i] + strlen(partition->folder);
        if (!g_hash_table_contains(listed, name) &&
            object_is_past_listing(name, manifest, clock_wall_ns())) {
            janitor_doom(cluster, partition, name);
        }
    }
}

/* Finds what servers that died or lost a race have left in the bucket. */
static bool sweep(struct cluster *cluster, const struct partition *partition, struct error *err)
{
    struct manifest *manifest = partition_fetch_manifest(partition, err);
    g_autoptr(GPtrArray) keys =
        manifest == NULL ? NULL : bucket_list(cluster->bucket, partition->folder, err);
    if (keys != NULL) {
        doom_unlisted(cluster, partition, manifest, keys);
    }
    manifest_unref(manifest);
    return keys != NULL;
}

static bool sweep_due(struct janitor *janitor, struct error *err)
{
    struct cluster *cluster = janitor->cluster;
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        bool holds = leases_holds(cluster->leases, i);
        janitor->sweep_ns[i] = holds ? janitor->sweep_ns[i] : 0;
        if (atomic_exchange(&cluster->duties[i].owes_sweep, false) ||
            (holds && clock_steady_ns() >= janitor->sweep_ns[i])) {
            if (!sweep(cluster, cluster->partitions[i], err)) {
                cluster->duties[i].owes_sweep = true;
                return false;
            }
            janitor->sweep_ns[i] = clock_steady_ns() + SWEEP_EVERY_NS;
        }
    }
    return true;
}

/* The newest first. One that is lost or corrupt is for queries to report, and holds up no other. */
static bool fetch_indexes(struct janitor *janitor, bool *has_more, struct error *err)
{
    const struct store *store = &janitor->cluster->store;
    if (clock_steady_ns() >= janitor->pass_ns) {
        memset(janitor->unread_end, 0, sizeof janitor->unread_end);
        janitor->pass_ns = clock_steady_ns() + NS_PER_MINUTE;
    }
    for (size_t i = 0; i < store->partitions; i++) {
        uint64_t end = janitor->unread_end[i] == 0 ? UINT64_MAX : janitor->unread_end[i] - 1;
        struct chunk unread;
        if (!catalog_find_unread(store->catalogs[i], end, &unread)) {
            continue;
        }
        bool is_fetched = unread_fetch(store->catalogs[i], &unread, err);
        run_unref(unread.run);
        if (!is_fetched) {
            janitor->unread_end[i] = unread.extent.first + 1;
            return false;
        }
        *has_more = true;
    }
    return true;
}

void *janitor_run(void *context)
{
    struct janitor janitor = {.cluster = context};
    struct cluster *cluster = context;
    int64_t due_ns = 0;
    int64_t retry_ns = 0;
    while (bell_wait(&cluster->janitor_bell, due_ns)) {
        bool has_more = false;
        struct error err;
        if (clock_steady_ns() >= retry_ns && !cluster->is_disowned &&
            !(fetch_indexes(&janitor, &has_more, &err) && delete_due(cluster, &has_more, &err) &&
              sweep_due(&janitor, &err)) &&
            bell_is_running(&cluster->janitor_bell)) {
            log_warn("cannot tend the bucket for now: %s", err.message);
            retry_ns = clock_steady_ns() + RETRY_NS;
        }
        due_ns = has_more ? 0 : next_second_ns();
    }
    return NULL;
}
