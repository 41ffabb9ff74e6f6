/* Serves the dashboard's page and the files that it loads. */
#ifndef SERVER_DASHBOARD_DASHBOARD_H
#define SERVER_DASHBOARD_DASHBOARD_H

#include "common/http/http.h"
#include "server/dashboard/file.h"

struct dashboard {
    const struct dashboard_file *files; /* The last has no name. May be NULL. */
};

/* Routes, whose context is a struct dashboard. */
bool dashboard_open_page(void *context, struct http_conn *conn, struct error *err);
bool dashboard_open_asset(void *context, struct http_conn *conn, struct error *err);

#endif
