/* What the files that run a cluster's store share. */
#ifndef SERVER_CLUSTER_STATE_H
#define SERVER_CLUSTER_STATE_H

#include "common/base/bell.h"
#include "server/cluster/cluster.h"
#include "server/cluster/log/publisher.h"
#include "server/cluster/s3/cache.h"
#include "server/cluster/upkeep/leases.h"
#include "server/store/backend.h"
#include "server/store/importer.h"

#define CACHE_DIRECTORY "cache"

enum {
    ARCHIVERS_MAX = 4,
    IMPORTS_PARTITION = 0, /* One for all, so that they keep their order. */
};

/* What this server has done for a partition, while it held the lease. */
struct duty {
    atomic_bool is_taken; /* By an archiver, to which the next three then belong. */
    uint64_t trimmed;     /* The stream has no message up to this sequence. */
    int64_t retry_ns;     /* After a failure. */
    bool has_strays;      /* Objects that no manifest came to list. */
    atomic_bool owes_sweep;
};

struct cluster {
    struct store store;           /* First, so that each converts to the other. */
    struct store_options options; /* Its path lasts only while it opens. */
    int64_t linger_ns;
    uint64_t server;
    uint64_t replicas;
    GBytes *charter;         /* The value of the key `cluster`. */
    atomic_bool is_disowned; /* Another cluster has been founded under its name. */
    atomic_bool is_announcing;

    struct jetstream jetstream;
    struct board *board;
    struct bucket *bucket;
    struct cache *cache;
    struct segment_remote remote;
    struct partition *partitions[STORE_PARTITIONS_MAX];
    struct publisher *publisher;
    struct leases *leases; /* NULL for a guest. */
    struct hosts *hosts;   /* What store_note_host() was told. */
    GMutex retaining;
    _Atomic uint64_t free_bytes;

    struct duty duties[STORE_PARTITIONS_MAX];
    _Atomic int64_t failed_ns; /* When sealing last failed, or 0 once it has worked again. */
    _Atomic uint64_t sealed_segments;
    _Atomic uint64_t seal_failures;

    GMutex doomed_lock;
    GQueue doomed; /* The janitor's. */

    struct bell pulse_bell;
    struct bell archive_bell;
    struct bell janitor_bell;
    pthread_t threads[ARCHIVERS_MAX + 2];
    size_t thread_count;
};

/* cluster.c. As cluster_open(), but the path is its own. A guest only reads and writes: it holds no
 * lease and drops nothing.
 */
struct cluster *cluster_start(const struct store_options *store,
                              const struct cluster_options *options, int64_t linger_ns,
                              bool is_guest, struct error *err);

/* founding.c. It opens the connection and the board, and finds or makes the streams. */
struct charter {
    uint64_t store;
    size_t partitions;
    uint64_t stream_bytes; /* Of one partition. */
};

bool founding_join(struct cluster *cluster, const struct cluster_options *options,
                   struct charter *charter, struct error *err);

/* Fails if it is disowned. It writes the key `cluster` again if NATS has lost it. */
bool founding_check(struct cluster *cluster, struct error *err);
bool founding_is_owned(const struct cluster *cluster, struct error *err);

/* pulse.c */

/* As store_catch_up(), and for no longer than that. */
bool pulse_catch_up(struct cluster *cluster, int64_t patience_ns, struct error *err);
bool pulse_is_in_touch(struct cluster *cluster, struct error *err);
/* A thread: renews the leases, and looks at the streams. */
void *pulse_run(void *context);

/* retention.c. Drops from the catalogs what is past the limits. It does not wait for the network.
 */
void retention_apply(struct cluster *cluster);
uint64_t retention_used_bytes(const struct cluster *cluster);

/* archiver.c. A thread: seals and trims the partitions whose leases this server holds. */
void *archiver_run(void *context);

/* janitor.c */

/* A thread: fetches new segments' indexes, and deletes objects. */
void *janitor_run(void *context);
/* Has the object deleted once no query can still be reading it. */
void janitor_doom(struct cluster *cluster, const struct partition *partition, const char *name);
void janitor_clear(struct cluster *cluster);

/* adoption.c */

struct import_target adoption_target(struct cluster *cluster);
/* Uploads the file of a written segment, and adds that to the log. With a `name`, which may be
 * NULL, it is added once however often this is called. */
bool adoption_add(struct cluster *cluster, int fd, const struct segment *segment,
                  const struct stream_id *name, struct error *err);

#endif
