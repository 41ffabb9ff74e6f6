/* Traces one .NET process through its diagnostics socket, and writes a pool on its behalf. What it
 * records follows the recordings that the collector writes there. One thread at a time.
 *
 * The process needs nothing of it. If the tracer dies, the runtime ends its sessions. */
#ifndef COLLECTOR_DOTNET_TRACER_H
#define COLLECTOR_DOTNET_TRACER_H

#include "collector/dotnet/demand.h"
#include "collector/dotnet/scribe.h"

/* All of it is borrowed. */
struct tracer_options {
    const char *run_dir;
    uid_t pool_owner; /* As in struct pool_plan. */
    struct own_demand own;
};

struct tracer_totals {
    struct scribe_totals written;
    unsigned rundowns;
    /* The first of its own providers that wrote nothing, or empty. */
    char unheard[POOL_CATEGORY_BYTES_MAX + 1];
};

struct tracer;

/* ERROR_BUSY if another has the process. From its start, it need not have its socket yet. */
struct tracer *tracer_start(const struct tracer_options *options, const struct identity *identity,
                            struct error *err);

/* Waits for at most `wait_ns`, and less on a signal; then writes the events that have come. It has
 * to be called again at once. Returns false once the process has ended or is another program. */
bool tracer_work(struct tracer *tracer, int64_t wait_ns);

/* Whether all the sessions that are wanted are running. */
bool tracer_is_ready(const struct tracer *tracer);
/* Why one is not, or NULL. It goes on trying. */
const struct error *tracer_trouble(const struct tracer *tracer);

/* Takes the last events, for up to 3 s, and frees it. */
struct tracer_totals tracer_stop(struct tracer *tracer);

#endif
