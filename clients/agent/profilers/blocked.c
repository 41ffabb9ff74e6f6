#include "clients/agent/profilers/blocked.h"

#include "clients/agent/storm.h"
#include "clients/agent/switches.h"
#include "clients/agent/walk/machine.h"

#include <sys/resource.h>

#define WAIT_MIN_NS NS_PER_MS
#define PREEMPTION_NS (25 * NS_PER_MS) /* How long one may last, on a very busy machine. */
#define SWITCH_MIN_NS 2000 /* A smaller gap holds no switch, so they need not be counted again. */

enum {
    /* A checkpoint takes system calls, so calls that follow each other closely share one. */
    CHECKPOINTS_PER_MS = 5,
    /* But a call that is longer than this part of one may have slept, and ends with its own. */
    SLEEPS_PER_MS = 50,
};

static __thread struct {
    _Atomic int64_t wall_ns; /* 0 before the first. */
    int64_t cpu_ns;
    uint64_t ticks;
    long sleeps; /* Switches that the thread asked for, unlike those by preemption. */
    long preemptions;
    uint32_t start; /* agent_start_of() at the time. */
} checkpoint;

/* The time since the last checkpoint. */
struct gap {
    uint64_t start_ticks;
    uint64_t end_ticks;
    int64_t wall_ns;
    int64_t off_ns;
    long preemptions;
};

static bool has_slept(struct gap *gap)
{
    struct rusage usage = {0};
    int saved_errno = errno;
    (void)getrusage(RUSAGE_THREAD, &usage);
    errno = saved_errno;
    bool has_more = usage.ru_nvcsw > checkpoint.sleeps;
    checkpoint.sleeps = usage.ru_nvcsw;
    gap->preemptions = usage.ru_nivcsw - checkpoint.preemptions;
    checkpoint.preemptions = usage.ru_nivcsw;
    return has_more;
}

/* Sets a new checkpoint, and says whether there was a wait before it. */
static bool advance(int64_t cpu_ns, struct gap *gap)
{
    int64_t earlier_ns = atomic_load(&checkpoint.wall_ns);
    int64_t used_ns = cpu_ns - checkpoint.cpu_ns;
    int64_t wall_ns = agent_clock_ns(CLOCK_MONOTONIC);
    *gap = (struct gap){.start_ticks = checkpoint.ticks,
                        .end_ticks = pool_ticks(agent.clock),
                        .wall_ns = wall_ns - earlier_ns,
                        .off_ns = wall_ns - earlier_ns - used_ns};
    /* A child of vfork has a clock of its own. And a signal handler may have got here first. */
    if (used_ns < 0 || !atomic_compare_exchange_strong(&checkpoint.wall_ns, &earlier_ns, wall_ns)) {
        return false;
    }
    checkpoint.cpu_ns = cpu_ns;
    checkpoint.ticks = gap->end_ticks;
    uint32_t start = agent_start_of(POOL_PROFILER_BLOCKED);
    bool was_watched = earlier_ns != 0 && checkpoint.start == start;
    checkpoint.start = start;
    return gap->off_ns >= SWITCH_MIN_NS && has_slept(gap) && gap->off_ns >= WAIT_MIN_NS &&
           was_watched;
}

static void record(const struct gap *gap, const struct origin *origin)
{
    struct weight weight = {
        .profiler = POOL_PROFILER_BLOCKED,
        .value = gap->off_ns,
        .start_ticks = gap->start_ticks,
        .wait_ticks = gap->end_ticks - gap->start_ticks,
    };
    if (storm_admit(&weight, WAIT_MIN_NS)) {
        sample_record(origin, &weight);
    }
}

void blocked_notice(const ucontext_t *context, int64_t cpu_ns)
{
    struct gap gap;
    if (agent_runs(POOL_PROFILER_BLOCKED) && advance(cpu_ns, &gap) &&
        gap.off_ns > gap.preemptions * PREEMPTION_NS) {
        tailrace_attr late = tailrace_bool(SAMPLE_LATE_KEY, true);
        record(&gap, &(struct origin){.context = context, .attrs = &late, .attr_count = 1});
    }
}

static uint64_t ticks_per_ms(void)
{
    return agent.clock == POOL_CLOCK_COUNTER ? machine_rough_ticks_per_ms() : NS_PER_MS;
}

uint64_t blocked_enter(void)
{
    uint64_t ticks = pool_ticks(agent.clock);
    if (ticks - checkpoint.ticks < ticks_per_ms() / CHECKPOINTS_PER_MS) {
        return ticks;
    }
    switches_look();
    blocked_notice(NULL, agent_clock_ns(CLOCK_THREAD_CPUTIME_ID));
    return pool_ticks(agent.clock);
}

void blocked_leave(uint64_t entered_ticks, const void *function)
{
    if (pool_ticks(agent.clock) - entered_ticks < ticks_per_ms() / SLEEPS_PER_MS) {
        return;
    }
    switches_look();
    struct gap gap;
    if (!agent_runs(POOL_PROFILER_BLOCKED) ||
        !advance(agent_clock_ns(CLOCK_THREAD_CPUTIME_ID), &gap)) {
        return;
    }
    /* The gap may begin a little before the call. */
    if (entered_ticks > gap.start_ticks && entered_ticks < gap.end_ticks) {
        uint64_t ticks = gap.end_ticks - gap.start_ticks;
        int64_t call_ns =
            (int64_t)((unsigned __int128)gap.wall_ns * (gap.end_ticks - entered_ticks) / ticks);
        gap.off_ns = gap.off_ns < call_ns ? gap.off_ns : call_ns;
        gap.start_ticks = entered_ticks;
    }
    if (gap.off_ns >= WAIT_MIN_NS) {
        record(&gap, &(struct origin){.leaf = function});
    }
}

void blocked_begin_thread(void)
{
    atomic_store(&checkpoint.wall_ns, 0);
    checkpoint.cpu_ns = 0;
    if (agent_runs(POOL_PROFILER_BLOCKED)) {
        blocked_notice(NULL, agent_clock_ns(CLOCK_THREAD_CPUTIME_ID));
    }
}
