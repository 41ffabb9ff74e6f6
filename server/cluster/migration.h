/* Copies a single server's data directory into a cluster, as its guest. Whatever has been copied
 * once is not copied again, so it can be run again after any failure. */
#ifndef SERVER_CLUSTER_MIGRATION_H
#define SERVER_CLUSTER_MIGRATION_H

#include "server/cluster/options.h"
#include "server/store/store.h"

struct migration_counts {
    uint64_t segments;
    uint64_t events;
    uint64_t bytes; /* In the bucket. */
    uint64_t lost;  /* Events that the directory no longer had. The cluster has them as losses. */
    uint64_t known_segments; /* Left out, since the cluster had them. */
    uint64_t streams;
    uint64_t hosts;
};

struct migration;

/* Locks and recovers the directory, as a server that starts does, and joins the cluster. */
struct migration *migration_open(const char *path, const struct cluster_options *options,
                                 struct error *err);
/* Accepts NULL. */
void migration_close(struct migration *migration);

/* The cluster's, for what lies beside the log. */
struct store *migration_target(const struct migration *migration);
/* The events, and how far each collector has been taken. */
bool migration_copy_log(struct migration *migration, struct migration_counts *counts,
                        struct error *err);

#endif
