/* The routes that list what the server has in memory, on the HTTP thread. */
#ifndef SERVER_QUERY_LISTINGS_H
#define SERVER_QUERY_LISTINGS_H

#include "server/ingest/ingest.h"

struct listings {
    struct store *store;
    const struct ingest *ingest;
    struct barrier *barrier;
};

/* Its context is a struct listings. */
bool listings_open_hosts(void *context, struct http_conn *conn, struct error *err);

#endif
