/* The routes of docs/otlp.md and docs/pyroscope.md. Their context is a struct pushes. */
#ifndef SERVER_PUSH_ROUTES_H
#define SERVER_PUSH_ROUTES_H

#include "server/push/push.h"

bool otlp_open_traces(void *context, struct http_conn *conn, struct error *err);
bool otlp_open_logs(void *context, struct http_conn *conn, struct error *err);
bool otlp_open_metrics(void *context, struct http_conn *conn, struct error *err);

bool pyroscope_open_ingest(void *context, struct http_conn *conn, struct error *err);
bool pyroscope_open_push(void *context, struct http_conn *conn, struct error *err);

#endif
