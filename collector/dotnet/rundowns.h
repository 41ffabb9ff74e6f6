/* Decides when a runtime is asked to list all its methods, which takes one of its threads from
 * some milliseconds to seconds. It does no I/O and reads no clock. */
#ifndef COLLECTOR_DOTNET_RUNDOWNS_H
#define COLLECTOR_DOTNET_RUNDOWNS_H

#include "collector/dotnet/scribe.h"

/* Starts zeroed. */
struct rundowns {
    struct naming naming;
    unsigned count;
    bool is_stale; /* Methods have gone unseen since the one under way began. */
    int64_t begun_ns;
    int64_t pause_ns;
    int64_t allowed_ns; /* No other begins before then. */
};

/* `is_needed` says that a stack waits with an address that has no name. */
bool rundowns_are_due(const struct rundowns *rundowns, bool is_needed, int64_t now_ns);
void rundowns_begin(struct rundowns *rundowns, int64_t now_ns);
void rundowns_end(struct rundowns *rundowns, bool is_whole, int64_t now_ns);

/* New methods are no longer followed, so the next stacks will need one. */
void rundowns_forget(struct rundowns *rundowns);

#endif
