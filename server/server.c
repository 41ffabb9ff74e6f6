/* Puts the parts together, and holds the table of routes. */
#include "server/server.h"

#include "common/base/log.h"
#include "server/cluster/cluster.h"
#include "server/control/routes.h"
#include "server/dashboard/dashboard.h"
#include "server/dashboard/session.h"
#include "server/definitions/routes.h"
#include "server/export/export.h"
#include "server/import/import.h"
#include "server/live/live.h"
#include "server/metrics/metrics.h"
#include "server/openapi/openapi.h"
#include "server/profile/route.h"
#include "server/push/routes.h"
#include "server/query/routes.h"
#include "server/query/segments.h"
#include "server/timeline/route.h"

#include <unistd.h>

enum {
    LIVE_WORKERS_MIN = 2,
    LIVE_WORKERS_MAX = 8,
    /* More than there may be cores, so that a quick query need not wait for slow ones. */
    QUERY_WORKERS = 8,
};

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

static bool open_index(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    const struct server *server = context;
    GString *body = g_string_new("Tailrace " TAILRACE_VERSION "\n\n");
    for (const struct http_route *route = server->routes; route->path != NULL; route++) {
        g_string_append_printf(body, "%-28s %s\n", route->path, route->summary);
    }
    http_reply(conn, "text/plain; charset=utf-8", body);
    return true;
}

static bool open_health(void *context G_GNUC_UNUSED, struct http_conn *conn,
                        struct error *err G_GNUC_UNUSED)
{
    http_reply(conn, HTTP_JSON, g_string_new("{\"status\":\"ok\"}\n"));
    return true;
}

static bool open_ready(void *context, struct http_conn *conn, struct error *err)
{
    struct store_health health = store_health(context);
    if (health.trouble[0] != '\0') {
        return error_set(err, ERROR_BUSY, "the server cannot store events: %s", health.trouble);
    }
    return open_health(NULL, conn, err);
}

static struct http_route *make_routes(struct server *server)
{
    static const char *const none[] = {NULL};
    static const char *const events[] = {"q",    "from", "to",     "limit",
                                         "sort", "page", "frames", NULL};
    static const char *const stats[] = {"q",       "from", "to",    "by",   "of",
                                        "measure", "step", "limit", "clip", NULL};
    static const char *const fields[] = {"q", "from", "to", NULL};
    static const char *const values[] = {"q", "from", "to", "field", "limit", NULL};
    static const char *const profile[] = {"q",      "from",      "to",      "type",      "format",
                                          "base_q", "base_from", "base_to", "normalize", "nodes",
                                          "limit",  "clip",      NULL};
    static const char *const export[] = {"q", "from", "to", "format", "frames", NULL};
    static const char *const subscribe[] = {"q",      "from", "cursor", "format",
                                            "frames", "rate", NULL};
    static const char *const timeline[] = {"q", "from", "to", "width", "by", "limit", NULL};
    static const char *const check[] = {"q", NULL};
    static const char *const import[] = {"format", "service", "at", "type", "unit", NULL};
    static const char *const any[] = {HTTP_ANY_PARAMETER, NULL};
    static const char *const snapshots[] = {"limit", NULL};
    struct definition_routes *recordings = control_recordings(server->control);
    struct definition_routes *triggers = control_triggers(server->control);
    const struct http_route routes[] = {
        {"/", "The dashboard", HTTP_PLAIN, ROLE_VISITOR, NULL, dashboard_open_page,
         &server->dashboard},
        {"/assets/{name}", "The files that the dashboard loads", HTTP_PLAIN, ROLE_VISITOR, NULL,
         dashboard_open_asset, &server->dashboard},
        {"/healthz", "Whether the server is alive", HTTP_PLAIN, ROLE_ANYONE, NULL, open_health,
         NULL},
        {"/readyz", "Whether the server can store events", HTTP_PLAIN, ROLE_ANYONE, NULL,
         open_ready, server->store},
        {"/metrics", "The server's metrics and its rules', for Prometheus", HTTP_PLAIN, ROLE_READ,
         NULL, metrics_open, &server->metrics},
        {HTTP_INDEX_PATH, "This list", HTTP_PLAIN, ROLE_READ, none, open_index, server},
        {"/api/v1/session", "What the caller may do", HTTP_PLAIN, ROLE_VISITOR, none,
         session_open_get, NULL},
        {"/api/v1/session", "Signs a browser in for a cookie, with POST", HTTP_POST, ROLE_READ,
         none, session_open_post, NULL},
        {"/api/v1/session", "Signs it out, with DELETE", HTTP_DELETE, ROLE_VISITOR, none,
         session_open_delete, NULL},
        {"/api/v1/events", "Stored events, filtered and sorted", HTTP_PLAIN, ROLE_READ, events,
         events_open, &server->queries},
        {"/api/v1/traces/{id}", "The events of one trace", HTTP_PLAIN, ROLE_READ, events,
         traces_open, &server->queries},
        {"/api/v1/stats", "Counts, sums and quantiles, by any fields", HTTP_PLAIN, ROLE_READ, stats,
         stats_open, &server->queries},
        {"/api/v1/fields", "The fields that events have", HTTP_PLAIN, ROLE_READ, fields,
         fields_open, &server->queries},
        {"/api/v1/values", "The values of one field", HTTP_PLAIN, ROLE_READ, values, values_open,
         &server->queries},
        {"/api/v1/profile", "Samples merged by stack, as JSON, pprof or folded stacks", HTTP_PLAIN,
         ROLE_READ, profile, profile_open, &server->queries},
        {"/api/v1/timeline", "Lanes of events, summarised to a width in pixels", HTTP_PLAIN,
         ROLE_READ, timeline, timeline_open, &server->queries},
        {"/api/v1/filter", "Whether a filter is valid, and where not", HTTP_PLAIN, ROLE_READ, check,
         check_open, NULL},
        {"/api/v1/export", "Stored events as a Chrome trace, NDJSON or CSV", HTTP_PLAIN, ROLE_READ,
         export, export_open, &server->exports},
        {"/api/v1/subscribe", "Events as they arrive, over WebSocket or SSE",
         HTTP_PLAIN | HTTP_WEBSOCKET, ROLE_READ, subscribe, live_open, &server->live},
        {"/api/v1/import", "Stores the file that is POSTed", HTTP_POST, ROLE_INGEST, import,
         imports_open, &server->imports},
        {"/v1/traces", "Takes OTLP traces, with POST", HTTP_POST, ROLE_INGEST, NULL,
         otlp_open_traces, &server->pushes},
        {"/v1/logs", "Takes OTLP logs, with POST", HTTP_POST, ROLE_INGEST, NULL, otlp_open_logs,
         &server->pushes},
        {"/v1/metrics", "Takes OTLP metrics, with POST", HTTP_POST, ROLE_INGEST, NULL,
         otlp_open_metrics, &server->pushes},
        {"/ingest", "Takes a profile of a Pyroscope client, with POST", HTTP_POST, ROLE_INGEST, any,
         pyroscope_open_ingest, &server->pushes},
        {"/push.v1.PusherService/Push", "The same, in Pyroscope's newer protocol", HTTP_POST,
         ROLE_INGEST, NULL, pyroscope_open_push, &server->pushes},
        {"/api/v1/rules", "The filters that are histograms on /metrics", HTTP_PLAIN, ROLE_READ,
         none, definition_routes_open_list, &server->rule_routes},
        {"/api/v1/rules", "Adds or replaces the rule that is POSTed", HTTP_POST, ROLE_ADMIN, none,
         definition_routes_open_post, &server->rule_routes},
        {"/api/v1/rules/{name}", "Removes a rule, with DELETE", HTTP_DELETE, ROLE_ADMIN, none,
         definition_routes_open_delete, &server->rule_routes},
        {"/api/v1/recordings", "What the hosts are told to record", HTTP_PLAIN, ROLE_READ, none,
         definition_routes_open_list, recordings},
        {"/api/v1/recordings", "Adds or replaces the recording that is POSTed", HTTP_POST,
         ROLE_ADMIN, none, definition_routes_open_post, recordings},
        {"/api/v1/recordings/{name}", "Removes a recording, with DELETE", HTTP_DELETE, ROLE_ADMIN,
         none, definition_routes_open_delete, recordings},
        {"/api/v1/triggers", "The filters that take snapshots", HTTP_PLAIN, ROLE_READ, none,
         definition_routes_open_list, triggers},
        {"/api/v1/triggers", "Adds or replaces the trigger that is POSTed", HTTP_POST, ROLE_ADMIN,
         none, definition_routes_open_post, triggers},
        {"/api/v1/triggers/{name}", "Removes a trigger, with DELETE", HTTP_DELETE, ROLE_ADMIN, none,
         definition_routes_open_delete, triggers},
        {"/api/v1/snapshots", "The newest snapshots", HTTP_PLAIN, ROLE_READ, snapshots,
         snapshots_open_list, server->control},
        {"/api/v1/snapshots", "Takes a snapshot, with POST", HTTP_POST, ROLE_ADMIN, none,
         snapshots_open_post, server->control},
        {"/api/v1/snapshots/{id}", "One snapshot, and each host's part", HTTP_PLAIN, ROLE_READ,
         none, snapshots_open_one, server->control},
        {"/api/v1/hosts", "The hosts that have connected", HTTP_PLAIN, ROLE_READ, none,
         ingest_open_hosts, server->ingest},
        {"/api/v1/segments", "The files of the log", HTTP_PLAIN, ROLE_READ, none, segments_open,
         &server->barrier},
        {"/api/v1/ingest", "The collectors' WebSocket", HTTP_WEBSOCKET, ROLE_INGEST, none,
         ingest_open, server->ingest},
        {"/api/v1/openapi.json", "All routes, described", HTTP_PLAIN, ROLE_READ, none, openapi_open,
         NULL},
        {0},
    };
    return g_memdup2(routes, sizeof routes);
}

static void on_growth(void *context)
{
    struct server *server = context;
    live_note_growth(&server->live);
    rules_wake(server->rules);
}

static struct store *open_alone(const struct store_options *options, struct error *err)
{
    g_autofree char *caches = g_build_filename(options->path, CLUSTER_DIRECTORY, NULL);
    if (g_file_test(caches, G_FILE_TEST_IS_DIR)) {
        log_warn("'%s' has been a cluster server's; without --nats this one is on its own",
                 options->path);
    }
    return store_open(options, err);
}

static bool open_store(struct server *server, const struct server_options *options,
                       struct error *err)
{
    live_init(&server->live, server->mailbox);
    struct store_options store = {
        .path = options->data_dir,
        .limits = {options->roll_bytes, options->roll_every_ns, options->keep_bytes,
                   options->keep_for_ns},
        .grew = on_growth,
        .context = server,
    };
    server->store = options->cluster.nats.urls == NULL
                        ? open_alone(&store, err)
                        : cluster_open(&store, &options->cluster, options->query_timeout_ns, err);
    return server->store != NULL;
}

/* Subscribers have workers of their own, so that no query delays them. */
static bool start_workers(struct server *server, struct error *err)
{
    struct workers_options live = {
        .name = "live", .count = CLAMP(g_get_num_processors(), LIVE_WORKERS_MIN, LIVE_WORKERS_MAX)};
    struct workers_options query = {"query", QUERY_WORKERS, .has_lanes = true, .gives_way = true};
    live.count += store_is_shared(server->store); /* One is kept from those that may wait for S3. */
    server->live.store = server->queries.store = server->store;
    server->live.barrier = &server->barrier;
    server->live.idle_workers = live.count;
    server->live.workers = workers_start(live, server->store, server->mailbox, err);
    if (server->live.workers == NULL) {
        return false;
    }
    server->queries.workers = workers_start(query, server->store, server->mailbox, err);
    server->exports.workers = server->queries.workers;
    return server->queries.workers != NULL &&
           barrier_start(&server->barrier, server->store, server->http, server->mailbox, err);
}

/* Before anything can be stored. */
static bool start_rules(struct server *server, struct error *err)
{
    server->rules = rules_start(server->store, err);
    if (server->rules == NULL) {
        return false;
    }
    struct workers_options worker = {.name = "define", .count = 1};
    server->rule_routes.definitions = rules_definitions(server->rules);
    server->rule_routes.barrier = &server->barrier;
    server->rule_routes.workers = workers_start(worker, server->store, server->mailbox, err);
    return server->rule_routes.workers != NULL;
}

static bool start_control(struct server *server, const struct server_options *options,
                          struct error *err)
{
    if (store_is_shared(server->store)) {
        server->census = census_start(server->store, server->mailbox, err);
        if (server->census == NULL) {
            return false;
        }
    }
    struct control_options control = {
        .store = server->store,
        .mailbox = server->mailbox,
        .workers = server->rule_routes.workers,
        .http = server->http,
        .barrier = &server->barrier,
        .census = server->census,
        .public_url = options->public_url,
    };
    server->control = control_start(&control, err);
    return server->control != NULL;
}

static bool start_metrics(struct server *server, const struct server_options *options,
                          struct error *err)
{
    struct workers_options worker = {"metrics", 1, .gives_way = true};
    server->metrics = (struct metrics){
        .http = server->http,
        .store = server->store,
        .rules = server->rules,
        .ingest = server->ingest,
        .control = server->control,
        .live = &server->live,
        .queries = &server->queries,
        .exports = &server->exports,
        .imports = &server->imports,
        .pushes = &server->pushes,
        .write_more = options->write_metrics,
        .more_context = options->metrics_context,
        .workers = workers_start(worker, server->store, server->mailbox, err),
    };
    return server->metrics.workers != NULL;
}

static bool start(struct server *server, const struct server_options *options, struct error *err)
{
    server->http = http_new(&options->http, err);
    if (server->http == NULL) {
        return false;
    }
    if (options->query_timeout_ns <= 0 || options->query_memory_bytes == 0) {
        return error_set(err, ERROR_INVALID,
                         "--query-timeout and --query-memory must be more than 0");
    }
    server->queries.timeout_ns = options->query_timeout_ns;
    server->queries.memory_bytes_max = options->query_memory_bytes;
    server->mailbox = mailbox_new(err);
    if (server->mailbox == NULL || !open_store(server, options, err) ||
        !start_workers(server, err) || !start_rules(server, err) ||
        !start_control(server, options, err)) {
        return false;
    }
    if (store_is_shared(server->store)) {
        cluster_announce_growth(server->store);
    }
    server->ingest = ingest_new(server->store, server->mailbox, &server->barrier, server->control,
                                server->census, options->host_rate);
    server->imports = (struct imports){
        .store = server->store, .mailbox = server->mailbox, .control = server->control};
    server->dashboard.files = options->dashboard_files;
    server->routes = make_routes(server);
    server->pushes = (struct pushes){
        .store = server->store, .mailbox = server->mailbox, .control = server->control};
    return pushes_start(&server->pushes, err) && start_metrics(server, options, err) &&
           http_start(server->http, server->mailbox, server->routes, err);
}

struct server *server_start(const struct server_options *options, struct error *err)
{
    struct server *server = g_new0(struct server, 1);
    if (!start(server, options, err)) {
        server_stop(server);
        return NULL;
    }
    log_info("listening on %s", http_url(server->http));
    return server;
}

struct http *server_port(const struct server *server)
{
    return server->http;
}

void server_stop(struct server *server)
{
    if (server == NULL) {
        return;
    }
    /* With the connections closed, the tasks that are left only free what they belong to. */
    http_stop(server->http);
    barrier_stop(&server->barrier);
    imports_stop(&server->imports);
    workers_stop(server->pushes.workers);
    workers_stop(server->metrics.workers);
    workers_stop(server->rule_routes.workers);
    census_stop(server->census);
    control_stop(server->control);
    rules_stop(server->rules);
    workers_stop(server->queries.workers);
    workers_stop(server->live.workers);
    store_close(server->store);
    rules_free(server->rules);
    if (server->mailbox != NULL) {
        mailbox_run(server->mailbox);
    }
    mailbox_free(server->mailbox);
    ingest_free(server->ingest);
    control_free(server->control);
    census_free(server->census);
    g_free(server->routes);
    g_free(server);
}
