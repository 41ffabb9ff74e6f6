/* Finds the host's .NET processes that --attach or a recording wants, and has each traced on a
 * thread of its own. While neither wants any, it does nothing. */
#ifndef COLLECTOR_DOTNET_SCOUT_H
#define COLLECTOR_DOTNET_SCOUT_H

#include "collector/host.h"
#include "common/base/error.h"

#include <stdint.h>

/* All of it is borrowed. */
struct scout_options {
    const char *run_dir;
    const struct host *host;
    const char *attach; /* A filter that has been checked, or NULL. */
    int64_t interval_ns;
};

struct scout;

struct scout *scout_start(const struct scout_options *options, struct error *err);
/* Takes the processes' last events, for up to 3 s, and leaves their pools to be drained. Accepts
 * NULL. */
void scout_stop(struct scout *scout);

/* Takes the result of recordings_reach(). Any thread, until scout_free(). */
void scout_set_reach(struct scout *scout, char **filters);
/* Once it is stopped. Accepts NULL. */
void scout_free(struct scout *scout);

#endif
