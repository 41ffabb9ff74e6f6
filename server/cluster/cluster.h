/* The store that several servers share, on NATS JetStream and S3. proto/cluster.proto says how. */
#ifndef SERVER_CLUSTER_CLUSTER_H
#define SERVER_CLUSTER_CLUSTER_H

#include "server/cluster/nats/board.h"
#include "server/cluster/options.h"
#include "server/cluster/s3/bucket.h"
#include "server/store/store.h"

#define CLUSTER_DIRECTORY "cluster"

/* Joins the cluster, or founds it. The store keeps only caches, in the folder `cluster` of its
 * path. A running query may read a segment for `linger_ns` after retention has removed it. A wrong
 * setting is ERROR_INVALID. */
struct store *cluster_open(const struct store_options *store, const struct cluster_options *options,
                           int64_t linger_ns, struct error *err);

/* The rest is for a store that store_is_shared(). What they return lasts as long as it does. */

/* The log grows before anything is appended here, so grew() is called only from now on. */
void cluster_announce_growth(struct store *store);

struct board *cluster_board(struct store *store);
struct bucket *cluster_bucket(struct store *store);

/* Random, and new at each start of a server. */
uint64_t cluster_own_id(const struct store *store);
/* Whether the server with that id has been heard from in the last seconds. It does not wait. */
bool cluster_is_alive(struct store *store, uint64_t server);
/* Whether this is the one living server that sees to the cluster's chores. For a moment there may
 * be none, or two. It does not wait. */
bool cluster_is_steward(struct store *store);

/* Appends families for /metrics. */
void cluster_write_metrics(struct store *store, GString *out);

#endif
