/* What is wanted of a .NET process, and the sessions that give it. */
#ifndef COLLECTOR_DOTNET_DEMAND_H
#define COLLECTOR_DOTNET_DEMAND_H

#include "collector/dotnet/eventpipe.h"
#include "collector/writer/pool_writer.h"

/* What its tracer was started with. */
struct own_demand {
    uint32_t profilers;
    int64_t interval_ns;
    const char *providers; /* May be NULL. */
    bool is_from_start;    /* The runtime has run nothing yet. */
};

/* That, and what recordings add. */
struct demand {
    uint32_t profilers;
    int64_t interval_ns;
    struct pool_rule categories;
    char providers[POOL_PROVIDERS_BYTES];
};

/* Reads the collector's part of the pool. Until that is there, the categories are `*first`'s.
 * Returns whether anything has changed. */
bool demand_read(struct demand *demand, const struct own_demand *own,
                 const struct pool_writer *writer, const struct pool_rule *first);

/* Each has a session of its own, so that a change to one leaves no gap in the others; and since a
 * level holds for all of a provider's keywords, so that one would bring events which nobody wants.
 * There are no more, because each adds 100 ms to the process's exit. */
enum channel_kind {
    CHANNEL_NAMES,
    CHANNEL_SAMPLER,
    CHANNEL_CONTENTION,
    CHANNEL_EXCEPTION,
    CHANNEL_ALLOC,
    CHANNEL_CATEGORIES, /* Collections, Activities and the runtime's counters. */
    CHANNEL_PROVIDERS,
    CHANNEL_RUNDOWN, /* It is stopped as soon as it has started. */
    CHANNELS,
};

/* Fills in each channel's order, whose providers the caller frees, and which may be none. Returns
 * the categories that are on, those of the tracer's own providers included. */
struct pool_rule demand_orders(const struct demand *demand, const struct own_demand *own,
                               struct session_order orders[CHANNELS]);

#endif
