/* Every server applies the same rule to its own catalogs, at once. A partition's holder then writes
 * what is left into the manifest, and has the rest deleted. */
#include "server/cluster/state.h"

uint64_t retention_used_bytes(const struct cluster *cluster)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < cluster->store.partitions; i++) {
        bytes += catalog_closed_disk_bytes(cluster->store.catalogs[i]);
    }
    return bytes;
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
