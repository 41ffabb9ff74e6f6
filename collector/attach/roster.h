/* The processes that the sampler has met, from their starts to their ends. */
#ifndef COLLECTOR_ATTACH_ROSTER_H
#define COLLECTOR_ATTACH_ROSTER_H

#include "collector/attach/member.h"

/* Borrows `options` and `rings`. Call roster_clear() either way. */
bool roster_init(struct roster *roster, const struct sampler_options *options, struct rings *rings,
                 struct error *err);
void roster_clear(struct roster *roster);

struct member *roster_find(const struct roster *roster, pid_t pid);
/* NULL if there is no such process. */
struct member *roster_add(struct roster *roster, pid_t pid, int64_t now_ns);
/* Takes a record that tells of a fork, an exec, a mapping, a name or an end. */
void roster_take_news(struct roster *roster, const struct perf_record *record);

/* See target_read_clock(). */
void roster_read_clocks(struct roster *roster);
/* About once a second. Drops the members that have ended, and the pools of idle ones. */
void roster_sweep(struct roster *roster, int64_t now_ns);
/* After records were lost, which may have told of mappings, execs and ends. */
void roster_catch_up(struct roster *roster);
/* Looks in /proc for new processes and execs, where no event on the CPUs tells of them. */
void roster_search(struct roster *roster, int64_t now_ns);

#endif
