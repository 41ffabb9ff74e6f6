#include "clients/agent/switches.h"

#include "clients/agent/agent.h"
#include "clients/agent/profilers/cpu.h"
#include "clients/agent/profilers/heap.h"
#include "clients/agent/profilers/perf_event.h"
#include "clients/agent/shared_pool.h"

#include <sys/single_threaded.h>
#include <unistd.h>

/* Most children exec or end before this. The others need a pool, for the collector to reach them.
 */
#define SHORT_CHILD_NS (500 * NS_PER_MS)

/* Zeroed by fork. */
static struct {
    atomic_bool is_switching;    /* Nobody waits for it: who finds it set looks again later. */
    _Atomic int64_t pool_due_ns; /* 0 unless it is a child that has yet to try for a pool. */
} * process;

static uint64_t own_wish;
static uint32_t able_profilers;
static _Atomic uint64_t applied_wish;

__thread uint64_t switches_seen;

bool switches_start(void)
{
    process = agent_process_memory(sizeof *process);
    return process != NULL;
}

static bool prepare(enum pool_profiler profiler)
{
    if (profiler == POOL_PROFILER_HEAP && !heap_start()) {
        shared_pool_report(profiler, POOL_PROFILER_UNSUPPORTED,
                           "there is no address space for its table (raise ulimit -v)");
        able_profilers &= ~(1U << profiler);
        return false;
    }
    if (profiler == POOL_PROFILER_CPU) {
        shared_pool_forget_cpu_trouble();
    }
    atomic_fetch_add(&agent.starts[profiler], 1);
    return true;
}

static void apply(uint64_t wish)
{
    uint32_t earlier = atomic_load(&agent.profilers);
    uint32_t running = pool_wish_profilers(wish) & able_profilers;
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if ((running & ~earlier & 1U << profiler) != 0 && !prepare(profiler)) {
            running &= ~(1U << profiler);
        }
    }
    atomic_store(&agent.interval_ns, pool_wish_interval_ns(wish));
    /* Pairs with agent_runs_any(). It fails only after agent_stop(). */
    if ((earlier & AGENT_STANDS_BY) != 0) {
        atomic_compare_exchange_strong(&agent.profilers, &earlier, running | AGENT_STANDS_BY);
    }
    if ((earlier & ~running & 1U << POOL_PROFILER_CPU) != 0) {
        perf_event_end_all();
    }
    shared_pool_report_wanted(wish);
    atomic_store(&applied_wish, wish);
}

void switches_begin(uint64_t own, uint32_t able)
{
    own_wish = own;
    able_profilers = able;
    apply(wishes_add_to(own_wish));
}

static bool is_process_behind(void)
{
    return wishes_add_to(own_wish) != atomic_load(&applied_wish);
}

static void follow(void)
{
    if (is_process_behind() && !atomic_exchange(&process->is_switching, true)) {
        apply(wishes_add_to(own_wish));
        atomic_store(&process->is_switching, false);
    }
}

static bool awaits_pool(void)
{
    return atomic_load(&process->pool_due_ns) != 0 && shared_pool_peek() == NULL;
}

static bool is_pool_due(void)
{
    return awaits_pool() &&
           agent_clock_ns(CLOCK_MONOTONIC_COARSE) >= atomic_load(&process->pool_due_ns);
}

static void make_pool(void)
{
    /* A child of vfork would make one in its parent's memory. */
    if (getpid() == agent.pid) {
        atomic_store(&process->pool_due_ns, 0);
        shared_pool_get();
    }
}

void switches_restart_in_child(void)
{
    follow();
    atomic_store(&process->pool_due_ns, agent_clock_ns(CLOCK_MONOTONIC_COARSE) + SHORT_CHILD_NS);
    switches_seen = ~wishes_stamp();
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
    uint64_t stamp = wishes_stamp();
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
