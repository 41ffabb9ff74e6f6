/* One process that the sampler has met: whether it is sampled, and what that holds. */
#ifndef COLLECTOR_ATTACH_MEMBER_H
#define COLLECTOR_ATTACH_MEMBER_H

#include "collector/attach/rings.h"
#include "collector/attach/sampler.h"
#include "collector/proc/proc.h"
#include "collector/writer/claim.h"

enum {
    MEMBER_ANCESTORS = 4
};

struct member {
    pid_t pid;
    struct proc_stat stat;
    struct target *target; /* NULL while it is not sampled. */
    GArray *events;        /* On its threads. They outlast an exec. */
    int64_t interval_ns;   /* Of those. */
    uint64_t wish;         /* The last that was followed. */
    int64_t claim;
    struct agent_pool agent;
    bool is_left_to_agent;
    int64_t agent_look_ns; /* When to look at its agent again. */
    int64_t agent_look_every_ns;
    int64_t runtime_look_ns; /* When to see again whether it has become a .NET process. */
    int64_t runtime_look_every_ns;
    bool may_have_ended;
    bool has_lost_leader; /* The kernel has said so, and taken that thread's events. */
    /* What is known since its fork or exec, in case it ends before it is judged. */
    pid_t ancestors[MEMBER_ANCESTORS]; /* Its parent first; then 0s. */
    struct identity *heritage; /* Its parent's, if that was sampled and this has had no exec. */
    char program[PROC_NAME_BYTES];
    struct space *space;
    int64_t active_ns; /* When it last had a sample. */
    /* When to judge it again: it may have moved to a cgroup, or another sampler may have left. */
    int64_t review_ns;
    int64_t review_every_ns;
};

/* All members, and what they share. See roster.h. */
struct roster {
    const struct sampler_options *options;
    struct rings *rings;
    struct target_commons commons;
    int dir_fd;
    GHashTable *members;
    size_t spare_events;
    int64_t cpu_interval_ns; /* Of the events on the CPUs, if there are such. */
    size_t targets;
};

/* Decides whether to sample it, and starts or stops that. A failure means that it is wanted and is
 * not sampled; ERROR_BUSY, that another samples it. */
bool member_judge(struct roster *roster, struct member *member, int64_t now_ns, struct error *err);
/* The same if it is time to, logging a failure. */
void member_review(struct roster *roster, struct member *member, int64_t now_ns);
/* The same for a sample of a program that it has since left by an exec. */
void member_review_as_heir(struct roster *roster, struct member *member, int64_t now_ns);
/* At its fork. `parent` may be NULL. */
void member_inherit(struct member *member, pid_t parent_pid, const struct member *parent);
/* After an exec it is another program, to be judged anew. */
void member_renew(struct roster *roster, struct member *member);
/* Stops sampling it, and gives back all that it holds. */
void member_leave_alone(struct roster *roster, struct member *member);
/* For one that is sampled. By thread, it replaces the events if need be; if that fails, it logs why
 * and stops sampling it for now. */
void member_retune(struct roster *roster, struct member *member, uint32_t profilers,
                   int64_t interval_ns);
/* Stops sampling it, without its pending samples, until it is judged again. */
void member_leave_to_other(struct roster *roster, struct member *member, int64_t now_ns);
/* Whether it is a .NET process that the collector traces instead. */
bool member_is_for_tracer(const struct roster *roster, const struct member *member);

bool member_has_ended(const struct member *member);

#endif
