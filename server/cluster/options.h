/* How a server reaches its cluster. docs/cluster.md explains each. */
#ifndef SERVER_CLUSTER_OPTIONS_H
#define SERVER_CLUSTER_OPTIONS_H

#include "common/base/error.h"

#include <stdint.h>

struct nats_options {
    const char *urls; /* With commas between. NULL means that there is no cluster. */
    /* Each may be NULL. */
    const char *creds_path;
    const char *ca_path;
    const char *certificate_path;
    const char *key_path;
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
