/* The table of routes. Each has an entry in openapi/openapi.json too. */
#include "server/control/routes.h"
#include "server/dashboard/session.h"
#include "server/openapi/openapi.h"
#include "server/parts.h"
#include "server/profile/route.h"
#include "server/push/routes.h"
#include "server/query/routes.h"
#include "server/query/segments.h"
#include "server/timeline/route.h"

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

struct http_route *routes_new(struct server *server)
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
