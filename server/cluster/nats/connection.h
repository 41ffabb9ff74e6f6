/* A connection to NATS, with its credentials and TLS. */
#ifndef SERVER_CLUSTER_NATS_CONNECTION_H
#define SERVER_CLUSTER_NATS_CONNECTION_H

#include "common/base/error.h"
#include "server/cluster/nats/options.h"

#include <nats/nats.h>

/* Tries each URL. A wrong setting or a refusal is ERROR_INVALID, and no answer ERROR_BUSY. From
 * then on it finds another node by itself whenever one is lost or silent for some seconds, and
 * waits out a refusal. While it has none, publishing fails, but for one message that libnats may
 * hold back and send late. Any call on it may wait for some seconds while a node is silent. */
natsConnection *connection_open(const struct nats_options *options, struct error *err);
/* Makes the calls under way, and all later ones, fail. Accepts NULL. */
void connection_cancel(natsConnection *connection);
/* Once its subscriptions are destroyed. Accepts NULL. */
void connection_close(natsConnection *connection);
/* Makes it leave its node, and go on to the next. */
void connection_drop(natsConnection *connection);

#endif
