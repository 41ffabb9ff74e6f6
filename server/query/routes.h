/* The routes of docs/queries.md. Their context is a struct queries. */
#ifndef SERVER_QUERY_ROUTES_H
#define SERVER_QUERY_ROUTES_H

#include "server/query/query.h"

bool events_open(void *context, struct http_conn *conn, struct error *err);
bool traces_open(void *context, struct http_conn *conn, struct error *err);
bool stats_open(void *context, struct http_conn *conn, struct error *err);
bool fields_open(void *context, struct http_conn *conn, struct error *err);
bool values_open(void *context, struct http_conn *conn, struct error *err);
bool check_open(void *context, struct http_conn *conn, struct error *err);

#endif
