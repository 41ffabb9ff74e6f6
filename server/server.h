/* The server: stores the collectors' frames, and serves subscriptions and queries. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "common/base/error.h"
#include "common/http/options.h"
#include "server/cluster/options.h"
#include "server/dashboard/file.h"

#include <glib.h>
#include <stdint.h>

/* Strings are borrowed until server_stop(). */
struct server_options {
    const char *data_dir;
    struct http_options http;
    uint64_t roll_bytes;
    int64_t roll_every_ns;
    uint64_t keep_bytes;
    int64_t keep_for_ns;
    int64_t query_timeout_ns;
    uint64_t query_memory_bytes;
    uint64_t host_rate;     /* Events a second from one collector. 0 is no limit. */
    const char *public_url; /* For links that leave the server. May be NULL. */
    struct cluster_options cluster;
    const struct dashboard_file *dashboard_files; /* The last has no name. May be NULL. */
    /* Appends more families to /metrics, but not the process's. It runs on a thread of the
     * server's, one call at a time, until server_stop() returns. May be NULL. */
    void (*write_metrics)(void *context, GString *out);
    void *metrics_context;
};

struct server;

/* Returns once it has recovered and is listening, on threads of its own that inherit the caller's
 * signal mask. It logs `listening on URL`. A wrong setting is ERROR_INVALID. */
struct server *server_start(const struct server_options *options, struct error *err);

/* For http_own_url(), http_own_token() and http_reload(). */
struct http *server_port(const struct server *server);

/* Syncs what it has taken, and frees it. Accepts NULL. */
void server_stop(struct server *server);

#endif
