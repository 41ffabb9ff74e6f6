/* The processes that the sampler has met, and whether it samples each. */
#ifndef COLLECTOR_ATTACH_ROSTER_H
#define COLLECTOR_ATTACH_ROSTER_H

#include "collector/attach/proc.h"
#include "collector/attach/rings.h"
#include "collector/attach/sampler.h"

struct member {
    pid_t pid;
    struct proc_stat stat;
    struct target *target; /* NULL while it is not sampled. */
    GArray *events;        /* On its threads. They outlast an exec. */
    int64_t claim;
    bool may_have_ended;
    int64_t active_ns; /* When it last had a sample. */
    /* When to judge it again: it may have moved to a cgroup, or another sampler may have left. */
    int64_t review_ns;
    int64_t review_every_ns;
};

struct roster {
    const struct sampler_options *options;
    struct rings *rings;
    struct target_commons commons;
    int dir_fd;
    GHashTable *members;
    size_t spare_events;
    size_t spare_targets;
};

/* Borrows `options` and `rings`. Call roster_clear() either way. */
bool roster_init(struct roster *roster, const struct sampler_options *options, struct rings *rings,
                 struct error *err);
void roster_clear(struct roster *roster);

struct member *roster_find(const struct roster *roster, pid_t pid);
/* NULL if there is no such process. */
struct member *roster_add(struct roster *roster, pid_t pid, int64_t now_ns);
void roster_remove(struct roster *roster, pid_t pid);

/* Decides whether to sample it, and starts or stops that. A failure means that it is wanted and is
 * not sampled; ERROR_BUSY, that another samples it. */
bool roster_judge(struct roster *roster, struct member *member, int64_t now_ns, struct error *err);
/* The same if it is time to, logging a failure. */
void roster_review(struct roster *roster, struct member *member, int64_t now_ns);
/* After an exec it is another program, to be judged anew. */
void roster_renew(struct roster *roster, struct member *member);

bool roster_has_ended(const struct member *member);
/* About once a second. Drops the members that have ended, and the pools of idle ones. */
void roster_sweep(struct roster *roster, int64_t now_ns);
/* After records were lost, which may have told of mappings, execs and ends. */
void roster_catch_up(struct roster *roster);
/* Looks in /proc for new processes and execs, where no event on the CPUs tells of them. */
void roster_search(struct roster *roster, int64_t now_ns);

#endif
