/* GET /api/v1/events. It runs on the HTTP thread, and searches on workers of its own. With 64
 * queries under way, or 256 MiB of answers unsent, further ones are refused as busy. */
#ifndef SERVER_QUERY_EVENTS_H
#define SERVER_QUERY_EVENTS_H

#include "server/http/http.h"
#include "server/query/workers.h"

struct queries {
    struct store *store;
    struct workers *workers;
    size_t count; /* Under way. */
};

/* The route; its context is a struct queries. */
bool events_open(void *context, struct http_conn *conn, struct error *err);

#endif
