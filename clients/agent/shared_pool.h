/* The agent's pool, which it shares with an SDK (proto/meeting.h), and the profilers' reports in
 * it. */
#ifndef CLIENTS_AGENT_SHARED_POOL_H
#define CLIENTS_AGENT_SHARED_POOL_H

#include "clients/sdk/own_pool.h"
#include "proto/pool_profile.h"

/* `own` has a bit for each of the program's own profilers. */
bool shared_pool_start(uint32_t own);

/* Returns the pool, creating it if need be, or NULL. Call it under the guard. */
struct own_pool *shared_pool_get(void);
/* Creates none. */
struct own_pool *shared_pool_peek(void);

/* Counts a sample that found no pool, to be reported once there is one. */
void shared_pool_count_missed(void);

static inline struct pool_profile *shared_pool_profile(const struct own_pool *pool)
{
    return (struct pool_profile *)((char *)pool->header + POOL_PROFILE_AT);
}

/* What is wanted of the process, as a wish. The other profilers are reported as off. */
void shared_pool_report_wanted(uint64_t wish);
uint64_t shared_pool_wanted(void);
/* Trouble, which shows whenever that profiler is wanted. A state only ever gets worse. `reason`
 * must be a literal, since a forked child reports it too. */
void shared_pool_report(enum pool_profiler profiler, enum pool_profiler_state state,
                        const char *reason);
/* A thread's samples come no more often than this. */
void shared_pool_report_tick(int64_t interval_ns);
/* For when `cpu` stops, since at its next start each thread tries again. */
void shared_pool_forget_cpu_trouble(void);

#endif
