/* Every server applies the same rule to its own catalogs, at once. A partition's holder then writes
 * what is left into the manifest, and has the rest deleted. */
#include "server/cluster/state.h"

enum {
    WAITING_BYTES_MIN = 1 << 20
};

/* Frames that have piled up while S3 was away will take less once sealed. So they count for no more
 * than is usually on its way, and push out no history. */
uint64_t retention_used_bytes(const struct cluster *cluster)
{
    uint64_t bytes = 0;
    uint64_t waiting_bytes = 0;
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        uint64_t closed = catalog_closed_disk_bytes(cluster->store.catalogs[i]);
        uint64_t waiting = catalog_waiting_disk_bytes(cluster->store.catalogs[i]);
        waiting_bytes += waiting;
        bytes += closed - MIN(waiting, closed);
    }
    uint64_t usual_bytes = MAX(cluster->options.limits.roll_bytes, WAITING_BYTES_MIN);
    return bytes + MIN(waiting_bytes, usual_bytes);
}

/* NULL if no segment is closed. */
static struct catalog *find_oldest(const struct cluster *cluster, struct store_segment *oldest)
{
    struct catalog *found = NULL;
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        struct store_segment own;
        if (catalog_oldest(cluster->store.catalogs[i], &own) &&
            (found == NULL || own.arrived_ns < oldest->arrived_ns)) {
            found = cluster->store.catalogs[i];
            *oldest = own;
        }
    }
    return found;
}

void retention_apply(struct cluster *cluster)
{
    /* A guest's limits are not the cluster's. */
    if (cluster->leases == NULL) {
        return;
    }
    const struct store_limits *limits = &cluster->options.limits;
    int64_t expired_ns = clock_wall_ns() - limits->keep_for_ns;
    g_mutex_lock(&cluster->retaining);
    struct store_segment oldest = {0};
    for (struct catalog *catalog;
         (catalog = find_oldest(cluster, &oldest)) != NULL &&
         (oldest.arrived_ns <= expired_ns || retention_used_bytes(cluster) > limits->keep_bytes);) {
        catalog_drop_up_to(catalog, oldest.end);
    }
    g_mutex_unlock(&cluster->retaining);
}
