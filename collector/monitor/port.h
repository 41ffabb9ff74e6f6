/* The collector's HTTP port: /metrics, /healthz and /readyz, on a thread of their own. */
#ifndef COLLECTOR_MONITOR_PORT_H
#define COLLECTOR_MONITOR_PORT_H

#include "collector/monitor/monitor.h"
#include "common/http/http.h"

struct port;

/* Checks the settings. A wrong one is ERROR_INVALID. */
struct port *port_new(const struct http_options *options, struct error *err);
/* Borrows the monitor until port_free(). */
bool port_start(struct port *port, struct monitor *monitor, struct error *err);
/* Ends the thread. Accepts NULL. */
void port_free(struct port *port);

struct http *port_http(const struct port *port);

#endif
