/* /api/v1/snapshots. The routes' context is the control. */
#ifndef SERVER_CONTROL_ROUTES_H
#define SERVER_CONTROL_ROUTES_H

#include "common/http/http.h"

bool snapshots_open_list(void *context, struct http_conn *conn, struct error *err);
/* Its path ends in {id}. */
bool snapshots_open_one(void *context, struct http_conn *conn, struct error *err);
/* It answers once the snapshot is saved, or could not be. At most 128 wait; more are refused as
 * busy. */
bool snapshots_open_post(void *context, struct http_conn *conn, struct error *err);

#endif
