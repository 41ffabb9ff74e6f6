#include "server/metrics/metrics.h"

#include "common/base/clock.h"
#include "server/cluster/cluster.h"
#include "server/metrics/store_metrics.h"

enum {
    SCRAPES_MAX = 16,
};

struct scrape {
    const struct metrics *metrics;
    int64_t deadline_ns; /* For the rules to catch up. */
    GHashTable *connected;
    GString *page;
};

/* On the HTTP thread. */

static void write_ingest(GString *out, struct ingest_counts counts)
{
    metrics_counter(out, "tailrace_duplicate_frames_total",
                    "Frames that came again and were dropped.", (double)counts.duplicate);
    const char *refused = "tailrace_refused_frames_total";
    metrics_declare(out, METRIC_COUNTER, refused, "Frames that were invalid or not written.");
    metrics_sample(out, refused, METRICS_LABELS("reason", "invalid"), (double)counts.invalid);
    metrics_sample(out, refused, METRICS_LABELS("reason", "disk"), (double)counts.unwritten);
    metrics_timing_write(out, "tailrace_ingest_duration_seconds",
                         "From a frame's arrival until it is durable.", &counts.until_durable);
    metrics_gauge(out, "tailrace_ingest_waiting_bytes", "Frames that wait for the disk.",
                  (double)counts.waiting_bytes);
}

static void write_imports(GString *out, const struct imports *imports)
{
    const char *name = "tailrace_imports_total";
    metrics_declare(out, METRIC_COUNTER, name, "Imports that ended.");
    metrics_sample(out, name, METRICS_LABELS("result", "ok"), (double)imports->stored);
    metrics_sample(out, name, METRICS_LABELS("result", "refused"), (double)imports->refused);
    metrics_sample(out, name, METRICS_LABELS("result", "failed"), (double)imports->failed);
    metrics_gauge(out, "tailrace_imports_active", "Imports under way.", imports->running.length);
}

static void write_queries(GString *out, const struct queries *queries)
{
    static const char *const results[QUERY_RESULTS] = {
        [QUERY_OK] = "ok",     [QUERY_INVALID] = "invalid",     [QUERY_LIMIT] = "limit",
        [QUERY_BUSY] = "busy", [QUERY_CANCELLED] = "cancelled", [QUERY_FAILED] = "failed",
    };
    const char *name = "tailrace_queries_total";
    metrics_declare(out, METRIC_COUNTER, name, "Queries that ended.");
    for (size_t i = 0; i < QUERY_RESULTS; i++) {
        metrics_sample(out, name, METRICS_LABELS("result", results[i]),
                       (double)queries->results[i]);
    }
    metrics_timing_write(out, "tailrace_query_duration_seconds",
                         "From a query's request to its answer.", &queries->durations);
    metrics_gauge(out, "tailrace_queries_active", "Queries under way.", (double)queries->count);
}

static GString *begin_page(const struct metrics *metrics)
{
    GString *out = g_string_new(NULL);
    metrics_declare(out, METRIC_GAUGE, "tailrace_build_info", "The server's version.");
    metrics_sample(out, "tailrace_build_info", METRICS_LABELS("version", TAILRACE_VERSION), 1);
    http_write_metrics(metrics->http, out);
    write_ingest(out, ingest_counts(metrics->ingest));
    write_imports(out, metrics->imports);
    pushes_write_metrics(metrics->pushes, out);
    write_queries(out, metrics->queries);
    control_write_metrics(metrics->control, out);
    metrics_gauge(out, "tailrace_exports_active", "Exports under way.",
                  (double)metrics->exports->count);
    metrics_gauge(out, "tailrace_subscribers", "Open subscriptions.",
                  metrics->live->subscribers.length);
    return out;
}

/* On the worker. */

static GString *complete_page(void *request, struct error *err G_GNUC_UNUSED)
{
    const struct scrape *scrape = request;
    const struct metrics *metrics = scrape->metrics;
    metrics_write_process(scrape->page);
    store_metrics_write(scrape->page, metrics->store);
    store_metrics_write_hosts(scrape->page, metrics->store, scrape->connected, clock_wall_ns());
    if (store_is_shared(metrics->store)) {
        cluster_write_metrics(metrics->store, scrape->page);
    }
    if (metrics->write_more != NULL) {
        metrics->write_more(metrics->more_context, scrape->page);
    }
    rules_write_metrics(metrics->rules, scrape->deadline_ns, scrape->page);
    return scrape->page;
}

/* On the HTTP thread again. */

static void scrape_free(void *request)
{
    struct scrape *scrape = request;
    g_hash_table_unref(scrape->connected);
    g_free(scrape);
}

bool metrics_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct handoff_kind kind = {complete_page, scrape_free, METRICS_CONTENT_TYPE,
                                             .is_large = true};
    struct metrics *metrics = context;
    if (metrics->scrapes.count >= SCRAPES_MAX) {
        return error_set(err, ERROR_BUSY, "%d scrapes are under way; try again shortly",
                         SCRAPES_MAX);
    }
    struct scrape *scrape = g_new(struct scrape, 1);
    *scrape = (struct scrape){
        .metrics = metrics,
        .deadline_ns = clock_steady_ns() + RULES_PATIENCE_NS,
        .connected = ingest_copy_connected(metrics->ingest),
        .page = begin_page(metrics),
    };
    handoff_submit(&metrics->scrapes, &kind, scrape, conn);
    return true;
}
