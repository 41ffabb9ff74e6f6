/* GET /metrics (docs/metrics.md). The HTTP thread writes the counts that are its own, and a worker
 * the rest of the page. */
#ifndef SERVER_METRICS_METRICS_H
#define SERVER_METRICS_METRICS_H

#include "server/export/export.h"
#include "server/import/import.h"
#include "server/ingest/ingest.h"
#include "server/live/live.h"
#include "server/push/push.h"
#include "server/query/query.h"
#include "server/rules/rules.h"
#include "server/workers/handoff.h"

/* The route's context. It borrows all that it points at. */
struct metrics {
    const struct http *http;
    struct store *store;
    struct rules *rules;
    const struct ingest *ingest;
    const struct control *control;
    const struct live *live;
    const struct queries *queries;
    const struct exports *exports;
    const struct imports *imports;
    const struct pushes *pushes;
    void (*write_more)(void *context, GString *out); /* On the worker. May be NULL. */
    void *more_context;
    struct handoffs scrapes; /* To just one worker. At most 16; more are refused as busy. */
};

bool metrics_open(void *context, struct http_conn *conn, struct error *err);

#endif
