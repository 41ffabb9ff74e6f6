/* GET /api/v1/segments, on the HTTP thread. */
#ifndef SERVER_QUERY_SEGMENTS_H
#define SERVER_QUERY_SEGMENTS_H

#include "server/workers/barrier.h"

/* The route; its context is a struct barrier. */
bool segments_open(void *context, struct http_conn *conn, struct error *err);

#endif
