/* Subscriptions, /api/v1/subscribe. It runs on the HTTP thread. A subscriber is a place in the log
 * with at most one message, which is made only once the one before has left, so a slow one holds
 * no more memory than a fast one and no file. */
#ifndef SERVER_LIVE_LIVE_H
#define SERVER_LIVE_LIVE_H

#include "common/http/http.h"
#include "server/query/workers.h"

struct live {
    struct store *store;
    struct workers *workers;
    GQueue subscribers;
};

/* The route; its context is a struct live. */
bool live_open(void *context, struct http_conn *conn, struct error *err);
/* The task for when the log has grown; its context is a struct live. */
void live_wake(void *context);

#endif
