/* The parts of a server: server.c starts and stops them, and routes.c leads requests to them. */
#ifndef SERVER_PARTS_H
#define SERVER_PARTS_H

#include "server/dashboard/dashboard.h"
#include "server/definitions/routes.h"
#include "server/export/export.h"
#include "server/import/import.h"
#include "server/ingest/ingest.h"
#include "server/live/live.h"
#include "server/metrics/metrics.h"
#include "server/push/push.h"
#include "server/query/query.h"
#include "server/rules/rules.h"

struct server {
    struct mailbox *mailbox;
    struct store *store;
    struct ingest *ingest;
    struct barrier barrier;
    struct live live;
    struct queries queries;
    struct exports exports;
    struct imports imports;
    struct pushes pushes;
    struct rules *rules;
    struct definition_routes rule_routes;
    struct census *census; /* NULL unless the store is shared. */
    struct control *control;
    struct metrics metrics;
    struct dashboard dashboard;
    struct http_route *routes;
    struct http *http;
};

/* For http_start(), and then g_free(). The store, the ingest and the control must be there. */
struct http_route *routes_new(struct server *server);

#endif
