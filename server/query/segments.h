/* GET /api/v1/segments, on the HTTP thread. */
#ifndef SERVER_QUERY_SEGMENTS_H
#define SERVER_QUERY_SEGMENTS_H

#include "server/query/barrier.h"

/* The route; its context is a struct barrier. */
bool segments_open(void *context, struct http_conn *conn, struct error *err);

/* Since when the store has kept what arrived. `segments` is of store_list_segments(), and not
 * empty. */
int64_t segments_kept_since_ns(const GArray *segments, size_t partitions, int64_t roll_every_ns);

#endif
