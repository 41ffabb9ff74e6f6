/* How long the CPU limits of a process's cgroup, and of those above it, have held it back. For
 * cgroups of version 1 and 2. */
#ifndef COLLECTOR_PROFILERS_THROTTLING_H
#define COLLECTOR_PROFILERS_THROTTLING_H

#include "common/base/error.h"

#include <stdint.h>

/* Starts zeroed. */
struct throttling {
    char *cgroups; /* The process's, as last read. The next two are for these. */
    char *mount;   /* Relative ones are in the process's directory. NULL if there is none. */
    char *below;   /* The cgroup's path under the mount. */
    bool has_last;
    uint64_t last_ns;
    uint64_t total_ns;
};

/* Adds to `total_ns` what came since the last call, unless the process has changed its cgroup.
 * `own_mountinfo` is the path of the list of our own mounts. */
bool throttling_read(struct throttling *throttling, const char *own_mountinfo, int process_fd,
                     struct error *err);
void throttling_clear(struct throttling *throttling);

#endif
