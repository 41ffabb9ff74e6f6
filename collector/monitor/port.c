#include "collector/monitor/port.h"

#include "common/base/clock.h"
#include "common/base/metrics.h"

enum {
    ROUTES = 3
};

struct port {
    struct http *http;
    struct mailbox *mailbox;
    struct monitor *monitor;
    struct http_route routes[ROUTES + 1];
};

static bool open_metrics(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    struct port *port = context;
    GString *page = g_string_new(NULL);
    monitor_write_metrics(port->monitor, page);
    http_write_metrics(port->http, page);
    metrics_write_process(page);
    http_reply(conn, METRICS_CONTENT_TYPE, page);
    return true;
}

static bool reply_ok(struct http_conn *conn)
{
    http_reply(conn, HTTP_JSON, g_string_new("{\"status\":\"ok\"}\n"));
    return true;
}

static bool open_health(void *monitor, struct http_conn *conn, struct error *err)
{
    return monitor_check_alive(monitor, clock_steady_ns(), err) && reply_ok(conn);
}

static bool open_readiness(void *monitor, struct http_conn *conn, struct error *err)
{
    return monitor_check_ready(monitor, clock_steady_ns(), err) && reply_ok(conn);
}

struct port *port_new(const struct http_options *options, struct error *err)
{
    struct port *port = g_new0(struct port, 1);
    port->http = http_new(options, err);
    port->mailbox = port->http == NULL ? NULL : mailbox_new(err);
    if (port->mailbox == NULL) {
        port_free(port);
        return NULL;
    }
    return port;
}

bool port_start(struct port *port, struct monitor *monitor, struct error *err)
{
    const struct http_route routes[ROUTES] = {
        {"/metrics", "Prometheus metrics", HTTP_PLAIN, ROLE_READ, NULL, open_metrics, port},
        {"/healthz", "Whether the collector is alive", HTTP_PLAIN, ROLE_ANYONE, NULL, open_health,
         monitor},
        {"/readyz", "Whether it is draining", HTTP_PLAIN, ROLE_ANYONE, NULL, open_readiness,
         monitor},
    };
    port->monitor = monitor;
    memcpy(port->routes, routes, sizeof routes);
    return http_start(port->http, port->mailbox, port->routes, err);
}

void port_free(struct port *port)
{
    if (port != NULL) {
        http_stop(port->http);
        mailbox_free(port->mailbox);
        g_free(port);
    }
}

struct http *port_http(const struct port *port)
{
    return port->http;
}
