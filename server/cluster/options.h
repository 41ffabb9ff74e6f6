/* How a server reaches its cluster. docs/cluster.md explains each. */
#ifndef SERVER_CLUSTER_OPTIONS_H
#define SERVER_CLUSTER_OPTIONS_H

#include <stdint.h>

struct nats_options {
    const char *urls; /* With commas between. NULL means that there is no cluster. */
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
};

#endif
