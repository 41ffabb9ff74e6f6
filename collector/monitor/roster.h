/* The list of running processes that have profilers, for the server's /hosts. */
#ifndef COLLECTOR_MONITOR_ROSTER_H
#define COLLECTOR_MONITOR_ROSTER_H

#include <glib.h>
#include <stdint.h>

/* What was last listed. Starts zeroed, which stands for an empty list. */
struct roster {
    uint64_t signature;
    int64_t listed_ns;
};

/* An Up message with the list, for the caller to unref, if one is due at `now_ns` on the steady
 * clock: soon after a process or a state has changed, and every few seconds for the counts. Else
 * NULL. For the drain thread, between rounds. */
GBytes *roster_update(struct roster *roster, const GPtrArray *pools, int64_t now_ns);

#endif
