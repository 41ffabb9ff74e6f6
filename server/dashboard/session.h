/* /api/v1/session: what the caller may do, and signing a browser in and out. */
#ifndef SERVER_DASHBOARD_SESSION_H
#define SERVER_DASHBOARD_SESSION_H

#include "common/http/http.h"

/* Routes, without a context. */
bool session_open_get(void *context, struct http_conn *conn, struct error *err);
bool session_open_post(void *context, struct http_conn *conn, struct error *err);
bool session_open_delete(void *context, struct http_conn *conn, struct error *err);

#endif
