/* The `contention` profiler. A lock is tried first, and only one that is taken is timed. */
#include "clients/agent/profilers/blocked.h"
#include "clients/agent/profilers/profilers.h"
#include "clients/agent/real.h"
#include "clients/agent/shared_pool.h"
#include "clients/agent/storm.h"
#include "clients/agent/switches.h"
#include "clients/sdk/hex.h"

#include <pthread.h>
#include <sys/single_threaded.h>
#include <unistd.h>

enum {
    WATCHERS = 1U << POOL_PROFILER_CONTENTION | 1U << POOL_PROFILER_BLOCKED,
    STORM_UNIT_NS = 1000,
    /* In glibc's `__kind`: robust, or with a priority protocol. */
    MUTEX_SPECIAL = 16 | 32 | 64,
};

REAL_DEFINE(pthread_mutex_lock);
REAL_DEFINE(pthread_mutex_timedlock);
REAL_DEFINE(pthread_mutex_clocklock);
REAL_DEFINE(pthread_rwlock_rdlock);
REAL_DEFINE(pthread_rwlock_timedrdlock);
REAL_DEFINE(pthread_rwlock_clockrdlock);
REAL_DEFINE(pthread_rwlock_wrlock);
REAL_DEFINE(pthread_rwlock_timedwrlock);
REAL_DEFINE(pthread_rwlock_clockwrlock);

/* Any of those. What follows the lock is a clock, a deadline or nothing. */
typedef int lock_call(void *lock, long second, long third);

bool contention_start(enum pool_profiler profiler)
{
    if (real_is_bypassed("pthread_mutex_lock")) {
        shared_pool_report(profiler, POOL_PROFILER_UNSUPPORTED,
                           "the program's calls to pthread_mutex_lock do not reach the agent");
        return false;
    }
    return true;
}

static void record(const void *lock, int holder, struct weight *weight)
{
    char address[sizeof "0x" + 16] = "0x";
    *hex_write(address + 2, (uintptr_t)lock, 16 - __builtin_clzll((uintptr_t)lock | 1) / 4) = '\0';
    const tailrace_attr attrs[] = {tailrace_str("lock", address), tailrace_int("holder", holder)};
    sample_record(&(struct origin){.attrs = attrs, .attr_count = holder > 0 ? 2 : 1}, weight);
}

/* `holder` is a thread's id, or 0 or less if it is not known. */
__attribute__((noinline)) static int wait_for(void *lock, long second, long third, lock_call *call,
                                              int holder)
{
    if (guard_is_held) {
        return call(lock, second, third);
    }
    uint32_t start = agent_start_of(POOL_PROFILER_CONTENTION);
    bool is_watched = blocked_is_watching();
    uint64_t start_ticks = is_watched ? blocked_enter() : pool_ticks(agent.clock);
    int64_t start_ns = agent_clock_ns(CLOCK_MONOTONIC);
    int result = call(lock, second, third);
    struct weight weight = {
        .profiler = POOL_PROFILER_CONTENTION,
        .value = agent_clock_ns(CLOCK_MONOTONIC) - start_ns,
        .start_ticks = start_ticks,
        .wait_ticks = pool_ticks(agent.clock) - start_ticks,
    };
    if (is_watched) {
        blocked_leave(start_ticks, (const void *)call);
    }
    bool has_waited = result == 0 || result == ETIMEDOUT || result == EOWNERDEAD;
    switches_look();
    if (has_waited && agent_runs(POOL_PROFILER_CONTENTION) &&
        agent_start_of(POOL_PROFILER_CONTENTION) == start && storm_admit(&weight, STORM_UNIT_NS)) {
        record(lock, holder, &weight);
    }
    return result;
}

static inline int lock_mutex(struct real *real, pthread_mutex_t *mutex, long second, long third)
{
    lock_call *call = (lock_call *)real_function(real);
    switches_glance();
    if (!agent_runs_any(WATCHERS)) {
        return call(mutex, second, third);
    }
    /* With one thread, a try would cost an atomic operation that the lock spares. And to try a
     * special mutex is not the same as to lock it. */
    bool is_special = (mutex->__data.__kind & MUTEX_SPECIAL) != 0;
    if ((__libc_single_threaded || is_special) &&
        __atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) == 0) {
        return call(mutex, second, third);
    }
    if (!is_special && pthread_mutex_trylock(mutex) == 0) {
        return 0;
    }
    int holder = __atomic_load_n(&mutex->__data.__owner, __ATOMIC_RELAXED);
    if (is_special && holder == gettid()) {
        return call(mutex, second, third);
    }
    return wait_for(mutex, second, third, call, holder);
}

static inline int lock_rwlock(struct real *real, int (*try)(pthread_rwlock_t *),
                              pthread_rwlock_t *rwlock, long second, long third)
{
    lock_call *call = (lock_call *)real_function(real);
    switches_glance();
    if (!agent_runs_any(WATCHERS)) {
        return call(rwlock, second, third);
    }
    if (try(rwlock) == 0) {
        return 0;
    }
    return wait_for(rwlock, second, third, call,
                    __atomic_load_n(&rwlock->__data.__cur_writer, __ATOMIC_RELAXED));
}

EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    return lock_mutex(&real_pthread_mutex_lock, mutex, 0, 0);
}

EXPORT int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *abstime)
{
    return lock_mutex(&real_pthread_mutex_timedlock, mutex, (long)abstime, 0);
}

EXPORT int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clockid,
                                   const struct timespec *abstime)
{
    return lock_mutex(&real_pthread_mutex_clocklock, mutex, clockid, (long)abstime);
}

/* `mode` is rd or wr. */
#define DEFINE_RWLOCK_CALLS(mode)                                                                  \
    EXPORT int pthread_rwlock_##mode##lock(pthread_rwlock_t *rwlock)                               \
    {                                                                                              \
        return lock_rwlock(&real_pthread_rwlock_##mode##lock, pthread_rwlock_try##mode##lock,      \
                           rwlock, 0, 0);                                                          \
    }                                                                                              \
    EXPORT int pthread_rwlock_timed##mode##lock(pthread_rwlock_t *rwlock,                          \
                                                const struct timespec *abstime)                    \
    {                                                                                              \
        return lock_rwlock(&real_pthread_rwlock_timed##mode##lock, pthread_rwlock_try##mode##lock, \
                           rwlock, (long)abstime, 0);                                              \
    }                                                                                              \
    EXPORT int pthread_rwlock_clock##mode##lock(pthread_rwlock_t *rwlock, clockid_t clockid,       \
                                                const struct timespec *abstime)                    \
    {                                                                                              \
        return lock_rwlock(&real_pthread_rwlock_clock##mode##lock, pthread_rwlock_try##mode##lock, \
                           rwlock, clockid, (long)abstime);                                        \
    }

DEFINE_RWLOCK_CALLS(rd)
DEFINE_RWLOCK_CALLS(wr)
