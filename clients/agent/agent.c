#include "clients/agent/agent.h"

#include "clients/agent/aside.h"
#include "clients/agent/dotnet.h"
#include "clients/agent/exits.h"
#include "clients/agent/profilers/cpu.h"
#include "clients/agent/profilers/profilers.h"
#include "clients/agent/profilers/runtime.h"
#include "clients/agent/real.h"
#include "clients/agent/sample.h"
#include "clients/agent/sandbox.h"
#include "clients/agent/shared_pool.h"
#include "clients/agent/signals.h"
#include "clients/agent/storm.h"
#include "clients/agent/switches.h"
#include "clients/agent/thread.h"
#include "clients/agent/walk/modules.h"
#include "clients/agent/walk/walk.h"
#include "proto/meeting.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

REAL_DEFINE(_Fork);

struct agent agent;

void *agent_process_memory(size_t bytes)
{
    void *memory = own_map_sparse(bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (memory == NULL) {
        return NULL;
    }
    (void)madvise(memory, bytes, MADV_NOHUGEPAGE);
    if (madvise(memory, bytes, MADV_WIPEONFORK) != 0) {
        (void)munmap(memory, bytes);
        return NULL;
    }
    return memory;
}

static uint32_t read_profilers(void)
{
    uint32_t wanted;
    if (pool_profilers_parse(settings_variable("TAILRACE_PROFILE", ""), &wanted) != NULL) {
        settings_warn("TAILRACE_PROFILE has a word other than " POOL_PROFILER_NAMES
                      ", all and none");
    }
    return wanted;
}

static int64_t read_interval_ns(void)
{
    static const struct settings_unit units[] = {
        {"ns", 1},         {"us", 1000},         {"\u00b5s", 1000}, {"\u03bcs", 1000},
        {"ms", NS_PER_MS}, {"s", NS_PER_SECOND}, {NULL, 0},
    };
    int64_t interval_ns =
        (int64_t)settings_parse_quantity(settings_variable("TAILRACE_SAMPLE_EVERY", "1ms"), units);
    if (interval_ns < POOL_INTERVAL_MIN_NS || interval_ns > POOL_INTERVAL_MAX_NS) {
        settings_warn(
            "TAILRACE_SAMPLE_EVERY is not a duration with a unit, from 100us to 1s; using 1ms");
        return NS_PER_MS;
    }
    return interval_ns;
}

/* What keeps every profiler from running; or NULL. */
static const char *find_obstacle(void)
{
    if (real_is_after_libc()) {
        return "the agent was loaded after the C library; preload it, or link the program itself "
               "with it";
    }
    return sandbox_room() < SANDBOX_SAMPLING ? SANDBOX_REASON : NULL;
}

/* Returns those that can run here. The others have said why not. All are checked, since a wish may
 * turn one on inside a signal handler. */
static uint32_t check_profilers(const char *obstacle)
{
    static bool (*const starts[POOL_PROFILERS])(enum pool_profiler) = {
        [POOL_PROFILER_CPU] = cpu_start,
        [POOL_PROFILER_CONTENTION] = contention_start,
        [POOL_PROFILER_ALLOC] = alloc_start,
        [POOL_PROFILER_HEAP] = alloc_start,
        [POOL_PROFILER_EXCEPTION] = exception_start,
    };
    uint32_t able = 0;
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if (profiler == POOL_PROFILER_WALL) {
            shared_pool_report(profiler, POOL_PROFILER_UNSUPPORTED, POOL_WALL_REASON);
        } else if (obstacle != NULL && profiler != POOL_PROFILER_PROCESS) {
            shared_pool_report(profiler, POOL_PROFILER_UNSUPPORTED, obstacle);
        } else if (starts[profiler] == NULL || starts[profiler](profiler)) {
            able |= 1U << profiler;
        }
    }
    return able;
}

static void on_fork_in_child(void)
{
    struct guard guard;
    if (!agent_is_running() || !guard_enter(&guard)) {
        return;
    }
    agent.pid = getpid();
    aside_restart_in_child();
    switches_restart_in_child();
    thread_restart_in_child();
    guard_leave(&guard);
}

/* It runs no atfork handler. */
EXPORT pid_t _Fork(void)
{
    pid_t child = REAL(_Fork)();
    if (child == 0) {
        on_fork_in_child();
    }
    return child;
}

/* As after `tailrace run` inside `tailrace run`, from two installations. */
static bool is_second_copy(void)
{
    return real_library_of(&tailrace_agent_meeting) != real_library_of(&agent);
}

static void start(void)
{
    /* Without a run directory the agent stays off, as the SDK does. */
    if (access(settings_get()->run_dir, F_OK) != 0 || sandbox_is_told_to_stay_off()) {
        return;
    }
    sandbox_start();
    if (sandbox_room() < SANDBOX_POOL || is_second_copy() || dotnet_hand_over()) {
        return;
    }
    agent.pid = getpid();
    uint32_t own = read_profilers();
    int64_t interval_ns = read_interval_ns();
    if (!wishes_start() || !shared_pool_start(own) || !modules_start() || !walk_start() ||
        !sample_start() || !storm_start() || !perf_event_start() || !switches_start() ||
        !thread_start_all() || pthread_atfork(NULL, NULL, on_fork_in_child) != 0) {
        return;
    }
    const char *obstacle = find_obstacle();
    uint32_t able = check_profilers(obstacle);
    atomic_store(&agent.state, obstacle == NULL ? AGENT_STANDS_BY : 0);
    switches_begin(pool_wish(own, interval_ns), able);
    struct own_pool *pool = shared_pool_get();
    agent.clock = pool != NULL ? pool->clock : own_pool_choose_clock();
    if (pool != NULL && agent_runs_any(AGENT_PROFILERS)) {
        modules_add_loaded(pool);
    }
    thread_begin_first();
}

/* Constructors run on one thread, and it is here before it can start another. */
void agent_start(void)
{
    static atomic_bool has_begun;
    if (atomic_exchange(&has_begun, true)) {
        return;
    }
    real_find_all();
    struct guard guard;
    if (guard_enter(&guard)) {
        runtime_start();
        start();
        guard_leave(&guard);
    }
    signals_open_thread(0);
}

/* The agent is linked to be initialised first, so that other libraries' constructors are profiled.
 * That is even before the C library has set these. */
__attribute__((constructor)) static void on_load(int count, char **words, char **environment)
{
    if (environ == NULL && count > 0) {
        environ = environment;
        char *slash = strrchr(words[0], '/');
        program_invocation_short_name = slash != NULL ? slash + 1 : words[0];
    }
    agent_start();
}

void agent_stop(const char *reason)
{
    atomic_store(&agent.state, 0);
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        /* The collector reads the counters itself. */
        if (profiler != POOL_PROFILER_PROCESS) {
            shared_pool_report(profiler, POOL_PROFILER_UNSUPPORTED, reason);
        }
    }
    cpu_end_thread();
    signals_stop();
}

/* Other threads may go on being sampled after this, so nothing is unmapped. */
__attribute__((destructor)) static void on_unload(void)
{
    exits_begin();
}
