/* The file of --nats-creds: a user's seed, with its JWT as nsc writes them, or with its public key
 * as nk does. */
#ifndef SERVER_CLUSTER_NATS_CONNECTION_CREDS_H
#define SERVER_CLUSTER_NATS_CONNECTION_CREDS_H

#include "common/base/error.h"

struct connection_creds {
    char *seed;
    /* One of these is NULL. */
    char *jwt;
    char *public_key;
};

/* Replaces `creds`, which starts zeroed, unless it fails. No message quotes the file. */
bool connection_creds_read(const char *path, struct connection_creds *creds, struct error *err);
void connection_creds_clear(struct connection_creds *creds);

#endif
