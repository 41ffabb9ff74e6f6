/* Follows what recordings want of the sampled processes, which the collector writes in their pools.
 */
#ifndef COLLECTOR_ATTACH_WISHES_H
#define COLLECTOR_ATTACH_WISHES_H

#include "collector/attach/member.h"

/* Between rounds. `cpu_events` are those on the CPUs, which may be none. */
void wishes_follow(struct roster *roster, const GArray *cpu_events);

/* Before a member's pending samples are written. If a recording has had its agent start to sample,
 * or it has turned out to be .NET, this stops sampling it and returns true. */
bool wishes_yield(struct roster *roster, struct member *member, int64_t now_ns);

#endif
