/* The text of --nats: [nats://|tls://][USER:PASSWORD@|TOKEN@]HOST[:PORT], with commas between. */
#ifndef SERVER_CLUSTER_NATS_CONNECTION_URLS_H
#define SERVER_CLUSTER_NATS_CONNECTION_URLS_H

#include "common/base/error.h"

#include <glib.h>

struct connection_urls {
    GPtrArray *nodes; /* Each is HOST:PORT. */
    bool wants_tls;
    /* Those of the first URL serve for all nodes. Each may be NULL. */
    char *user; /* Without a password, it is a token. */
    char *password;
};

/* No message quotes the text. Clear `urls` after a failure too. */
bool connection_urls_parse(const char *text, struct connection_urls *urls, struct error *err);
void connection_urls_clear(struct connection_urls *urls);

#endif
