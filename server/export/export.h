/* GET /api/v1/export (docs/export.md). It runs on the HTTP thread, and a file is made in short jobs
 * on the workers, only as fast as its client takes it. */
#ifndef SERVER_EXPORT_EXPORT_H
#define SERVER_EXPORT_EXPORT_H

#include "common/http/http.h"
#include "server/workers/workers.h"

struct exports {
    struct workers *workers;
    size_t count; /* Under way. */
};

/* A route's open(). The context is a struct exports. */
bool export_open(void *context, struct http_conn *conn, struct error *err);

#endif
