/* How a server reaches its cluster. docs/cluster.md explains each. */
#ifndef SERVER_CLUSTER_OPTIONS_H
#define SERVER_CLUSTER_OPTIONS_H

#include "common/base/error.h"
#include "server/cluster/nats/options.h"

#include <stdint.h>

enum {
    CLUSTER_STREAM_BYTES_MIN = 4 << 20 /* Of one partition. */
};

/* Strings are borrowed for as long as the cluster is open. */
struct cluster_options {
    struct nats_options nats;
    const char *s3_url;
    const char *name;
    uint64_t replicas;
    uint64_t partitions;
    uint64_t stream_bytes; /* Of all partitions together. */
    uint64_t cache_bytes;
    bool (*is_stop_asked)(void); /* Ends the wait to join. It may be NULL. */
};

/* Whether they fit together and are in range, which they do without a cluster. It reads no file
 * and sends nothing. A failure is ERROR_INVALID. */
bool cluster_options_check(const struct cluster_options *options, struct error *err);

#endif
