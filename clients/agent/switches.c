#include "clients/agent/switches.h"

#include "clients/agent/profilers/cpu.h"
#include "clients/agent/profilers/heap.h"
#include "clients/agent/profilers/perf_event.h"
#include "clients/agent/shared_pool.h"

#include <sys/single_threaded.h>
#include <unistd.h>

/* Most children exec or end before this. The others need a pool, for the collector to reach them.
 */
#define SHORT_CHILD_NS (500 * NS_PER_MS)

#define SWITCHES_MASK                                                                              \
    ((UINT64_C(1) << AGENT_INTERVAL_SHIFT) - (UINT64_C(1) << AGENT_SWITCHES_SHIFT))

enum {
    TRIES_MAX = 4
};

/* 0 unless it is a child that has yet to try for a pool. Zeroed by fork. */
static _Atomic int64_t *pool_due_ns;

static uint64_t own_wish;
static _Atomic uint32_t able_profilers;

__thread uint64_t switches_seen;

bool switches_start(void)
{
    pool_due_ns = agent_process_memory(sizeof *pool_due_ns);
    return pool_due_ns != NULL;
}

/* All but the count of switches. */
static uint64_t state_for(uint64_t wish)
{
    return (uint64_t)pool_wish_interval_ns(wish) << AGENT_INTERVAL_SHIFT | AGENT_STANDS_BY |
           (wish & atomic_load(&able_profilers));
}

static void prepare_heap(uint64_t wish)
{
    if ((state_for(wish) & 1U << POOL_PROFILER_HEAP) != 0 && !heap_start()) {
        atomic_fetch_and(&able_profilers, ~(1U << POOL_PROFILER_HEAP));
        shared_pool_report(POOL_PROFILER_HEAP, POOL_PROFILER_UNSUPPORTED,
                           "there is no address space for its table (raise ulimit -v)");
    }
}

/* Threads that race do the same until one of them wins, so none depends on another's progress. */
static void try_to_switch(void)
{
    uint64_t earlier = atomic_load(&agent.state);
    uint64_t wish = wishes_add_to(own_wish);
    if ((earlier & AGENT_STANDS_BY) == 0 || (earlier & ~SWITCHES_MASK) == state_for(wish)) {
        return;
    }
    prepare_heap(wish);
    uint64_t count = (earlier + (1U << AGENT_SWITCHES_SHIFT)) & SWITCHES_MASK;
    uint64_t state = state_for(wish) | count;
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if ((state & ~earlier & 1U << profiler) != 0) {
            own_pool_announce(&agent.starts[profiler], count >> AGENT_SWITCHES_SHIFT);
        }
    }
    /* Pairs with agent_runs_any(). */
    if (atomic_compare_exchange_strong(&agent.state, &earlier, state) &&
        (earlier & ~state & 1U << POOL_PROFILER_CPU) != 0) {
        shared_pool_forget_cpu_trouble();
        perf_event_end_all();
    }
}

static bool is_process_behind(void)
{
    uint64_t wish = wishes_add_to(own_wish);
    return (atomic_load(&agent.state) & ~SWITCHES_MASK) != state_for(wish) ||
           shared_pool_wanted() != wish;
}

/* It ends even if the wish never rests, since the thread will look again. */
static void follow(void)
{
    for (int tries = 0; tries < TRIES_MAX && is_process_behind(); tries++) {
        try_to_switch();
        shared_pool_report_wanted(wishes_add_to(own_wish));
    }
}

void switches_begin(uint64_t own, uint32_t able)
{
    own_wish = own;
    atomic_store(&able_profilers, able);
    follow();
}

static bool awaits_pool(void)
{
    return atomic_load(pool_due_ns) != 0 && shared_pool_peek() == NULL;
}

static bool is_pool_due(void)
{
    return awaits_pool() && agent_clock_ns(CLOCK_MONOTONIC_COARSE) >= atomic_load(pool_due_ns);
}

static void make_pool(void)
{
    /* A child of vfork would make one in its parent's memory. */
    if (getpid() == agent.pid) {
        atomic_store(pool_due_ns, 0);
        shared_pool_get();
    }
}

void switches_restart_in_child(void)
{
    follow();
    atomic_store(pool_due_ns, agent_clock_ns(CLOCK_MONOTONIC_COARSE) + SHORT_CHILD_NS);
    switches_seen = ~switches_stamp();
    /* Its counters need a pool, and no sample is sure to make one. */
    if (!agent_runs(POOL_PROFILER_CPU) && agent_runs(POOL_PROFILER_PROCESS)) {
        make_pool();
    }
}

void switches_look(void)
{
    if (guard_is_held) {
        return;
    }
    uint64_t stamp = switches_stamp();
    struct guard guard;
    if (agent_is_running() && (is_process_behind() || cpu_is_behind() || is_pool_due()) &&
        guard_enter(&guard)) {
        if (is_pool_due()) {
            make_pool();
        }
        follow();
        cpu_catch_up();
        guard_leave(&guard);
    }
    bool must_look_again = agent_is_running() && (is_process_behind() || awaits_pool());
    switches_seen = must_look_again ? ~stamp : stamp;
}

void switches_follow_in_handler(void)
{
    /* A pool takes descriptors for a moment, so a second try waits until no thread could notice. */
    if (awaits_pool() || (shared_pool_peek() == NULL && __libc_single_threaded)) {
        make_pool();
    }
    follow();
}

void switches_keep_child(void)
{
    struct guard guard;
    if (agent_is_running() && awaits_pool() && guard_enter(&guard)) {
        make_pool();
        guard_leave(&guard);
    }
}
