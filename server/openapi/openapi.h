/* GET /api/v1/openapi.json: the file beside this one, which the build embeds. */
#ifndef SERVER_OPENAPI_OPENAPI_H
#define SERVER_OPENAPI_OPENAPI_H

#include "common/http/http.h"

bool openapi_open(void *context, struct http_conn *conn, struct error *err);

#endif
