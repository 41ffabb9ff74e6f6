/* GET /api/v1/timeline, of docs/timeline.md. Its context is a struct queries. */
#ifndef SERVER_TIMELINE_ROUTE_H
#define SERVER_TIMELINE_ROUTE_H

#include "server/query/query.h"

bool timeline_open(void *context, struct http_conn *conn, struct error *err);

#endif
