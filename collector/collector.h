/* The collector: drains this host's pools into a spool and sends the spool to the server. */
#ifndef COLLECTOR_COLLECTOR_H
#define COLLECTOR_COLLECTOR_H

#include "common/base/error.h"
#include "common/http/credentials.h"
#include "common/http/options.h"

#include <glib.h>
#include <stdint.h>

/* Strings are borrowed until collector_stop(). */
struct collector_options {
    const char *url;
    struct credentials credentials;
    const char *state_dir;
    const char *run_dir;
    const char *host;
    const char *labels; /* `K=V,K=V`; may be NULL. */
    const char *attach; /* A filter of the processes to sample from outside; or NULL. */

    /* The standing recording. */
    const char *categories; /* `all`, `none` or `a,b`. */
    const char *profile;    /* The same, of profilers. */
    const char *providers;  /* Of .NET; may be NULL. */
    const char *mode;       /* `stream` or `flight`. */
    int64_t sample_every_ns;

    uint64_t flight_bytes;
    int64_t crash_snapshot_ns; /* 0 for none. */
    int64_t flush_every_ns;
    uint64_t spool_bytes;
    struct http_options metrics; /* Its `listen` is NULL for no port. */
};

struct collector;

/* Returns once it is running, on threads of its own that inherit the caller's signal mask, in
 * which SIGBUS must not be blocked. A wrong setting is ERROR_INVALID. One to a process. */
struct collector *collector_start(const struct collector_options *options, struct error *err);

/* Appends its metrics, but not the process's, in Prometheus's text format. Any thread; it waits
 * for neither a drain nor the disk. */
void collector_write_metrics(struct collector *collector, GString *out);

/* Takes up new tokens and certificates. Call it from the thread that will stop it. */
void collector_reload(struct collector *collector);

/* Flushes, for up to 7 s, and frees it. Accepts NULL. */
void collector_stop(struct collector *collector);

#endif
