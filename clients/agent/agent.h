/* libtailrace-agent.so: the profilers inside a program. This file is its life: start, fork, exit.
 *
 * The agent is a guest, as the SDK is. It starts no thread, keeps no descriptor, takes no lock and
 * calls no allocator; but see dotnet.h. Unless a header says otherwise, its functions are
 * async-signal-safe. */
#ifndef CLIENTS_AGENT_AGENT_H
#define CLIENTS_AGENT_AGENT_H

#include "proto/pool_profile.h"

#include <sys/types.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

/* The agent's STATE is one word, so that any thread can switch it with no lock: a bit for each
 * profiler that is running, AGENT_STANDS_BY, a count of switches, and the interval of `cpu`. */
enum {
    AGENT_PROFILERS = (1 << POOL_PROFILERS) - 1,
    AGENT_STANDS_BY = 1 << POOL_PROFILERS, /* It follows threads and wishes. */
    AGENT_SWITCHES_SHIFT = POOL_PROFILERS + 1,
    AGENT_INTERVAL_SHIFT = 34,
};

_Static_assert(POOL_INTERVAL_MAX_NS < INT64_C(1) << (64 - AGENT_INTERVAL_SHIFT), "it must fit");

struct agent {
    _Atomic uint64_t state;
    _Atomic uint64_t starts[POOL_PROFILERS];
    enum pool_clock clock;
    pid_t pid; /* Not the caller's, in a child of vfork or of a raw clone. */
};

extern struct agent agent __attribute__((visibility("hidden")));

static inline bool agent_runs_any(uint32_t profilers)
{
    return (atomic_load_explicit(&agent.state, memory_order_acquire) & profilers) != 0;
}

static inline bool agent_runs(enum pool_profiler profiler)
{
    return agent_runs_any(1U << profiler);
}

static inline bool agent_is_running(void)
{
    return agent_runs_any(AGENT_STANDS_BY);
}

static inline int64_t agent_interval_ns(void)
{
    return (int64_t)(atomic_load(&agent.state) >> AGENT_INTERVAL_SHIFT);
}

/* Which switch last turned it on. If that is the same at two times when it runs, it ran between. */
static inline uint32_t agent_start_of(enum pool_profiler profiler)
{
    return atomic_load(&agent.starts[profiler]);
}

static inline int64_t agent_clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* For code that runs before our constructor, and starts a thread or records. Not async-signal-safe.
 */
void agent_start(void);

/* Ends all profiling for good, and reports why. */
void agent_stop(const char *reason);

/* Zeroed memory, backed only where it is touched, that is zeroed again in a forked child. So what
 * belongs to one process starts afresh, even if the fork ran no atfork handler. NULL on failure. */
void *agent_process_memory(size_t bytes);

#endif
