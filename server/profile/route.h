/* GET /api/v1/profile (docs/profiles.md). Its context is a struct queries. */
#ifndef SERVER_PROFILE_ROUTE_H
#define SERVER_PROFILE_ROUTE_H

#include "common/http/http.h"

bool profile_open(void *context, struct http_conn *conn, struct error *err);

#endif
