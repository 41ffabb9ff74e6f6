#include "clients/agent/thread.h"

#include "clients/agent/agent.h"
#include "clients/agent/guard.h"
#include "clients/agent/profilers/blocked.h"
#include "clients/agent/profilers/cpu.h"
#include "clients/agent/real.h"
#include "clients/agent/signal_stack.h"
#include "clients/agent/signals.h"
#include "clients/agent/switches.h"
#include "clients/sdk/mix.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/resource.h>
#include <threads.h>
#include <unistd.h>

enum {
    MAIN_STACK_BYTES_MAX = 64 << 20,
    /* At most this much of a thread's stack lies above its descriptor. */
    DESCRIPTOR_BYTES = 8 << 10,
    DEBTORS = 1U << POOL_PROFILER_CPU | 1U << POOL_PROFILER_BLOCKED,
};

/* What a new thread needs to know. It travels in the thread's signal stack. */
struct launch {
    void *routine;
    void *argument;
    size_t stack_bytes;
    uint64_t seeming_blocked;
    struct cpu_event event;
    atomic_int has_event; /* A futex. */
};

REAL_DEFINE(pthread_create);
REAL_DEFINE(thrd_create);

extern void *__libc_stack_end;

static pthread_key_t end_key;

static __thread struct {
    bool is_known;
    const void *routine;
    struct stack_range stack;
    uint64_t random;
} self;

struct stack_range thread_stack(void)
{
    return self.stack;
}

uint64_t thread_random(void)
{
    if (self.random == 0) {
        self.random = mix(pool_ticks(POOL_CLOCK_MONOTONIC)) ^ (uintptr_t)&self;
    }
    return mix_next(&self.random);
}

void thread_settle(const void *leaf)
{
    switches_look();
    struct guard guard;
    if (agent_runs_any(DEBTORS) && guard_enter(&guard)) {
        cpu_settle(leaf);
        blocked_notice(NULL, agent_clock_ns(CLOCK_THREAD_CPUTIME_ID));
        guard_leave(&guard);
    }
}

static void on_thread_end(void *unused)
{
    (void)unused;
    thread_settle(self.routine);
    struct guard guard;
    if (agent_is_running() && guard_enter(&guard)) {
        cpu_end_thread();
        signal_stack_end();
        guard_leave(&guard);
    }
}

bool thread_start_all(void)
{
    return pthread_key_create(&end_key, on_thread_end) == 0;
}

/* Takes the signal stack and the event; either may be NULL. */
static void begin(void *signal_stack, const struct cpu_event *event)
{
    self.is_known = true;
    if (!agent_is_running() || pthread_setspecific(end_key, &self) != 0) {
        signal_stack_free(signal_stack);
        return;
    }
    signal_stack_begin(signal_stack);
    blocked_begin_thread();
    cpu_begin_thread(event);
}

void thread_begin_first(void)
{
    struct rlimit limit = {0};
    if (gettid() == agent.pid && getrlimit(RLIMIT_STACK, &limit) == 0) {
        size_t bytes =
            limit.rlim_cur < MAIN_STACK_BYTES_MAX ? limit.rlim_cur : MAIN_STACK_BYTES_MAX;
        self.stack.high = (uintptr_t)__libc_stack_end;
        self.stack.low = self.stack.high - bytes;
    }
    begin(agent_is_running() ? signal_stack_new() : NULL, NULL);
}

void thread_restart_in_child(void)
{
    self.random = 0;
    blocked_begin_thread();
    cpu_begin_thread(NULL);
}

void thread_adopt(void)
{
    struct guard guard;
    if (!self.is_known && agent_is_running() && guard_enter(&guard)) {
        begin(signal_stack_new(), NULL);
        guard_leave(&guard);
        signals_open_thread(0);
    }
}

static struct launch *launch_in(void *signal_stack)
{
    return signal_stack_top(signal_stack, sizeof(struct launch));
}

static struct launch begin_launched(void *signal_stack)
{
    struct guard guard;
    bool has_entered = guard_enter(&guard);
    atomic_int *has_event = &launch_in(signal_stack)->has_event;
    while (!atomic_load(has_event)) {
        (void)syscall(SYS_futex, has_event, FUTEX_WAIT_PRIVATE, 0, NULL);
    }
    struct launch launch = *launch_in(signal_stack);
    self.routine = launch.routine;
    self.stack.high = (uintptr_t)pthread_self();
    self.stack.low = self.stack.high + DESCRIPTOR_BYTES - launch.stack_bytes;
    begin(signal_stack, &launch.event);
    if (has_entered) {
        guard_leave(&guard);
    }
    signals_open_thread(launch.seeming_blocked);
    switches_look();
    return launch;
}

static void *run_posix_thread(void *signal_stack)
{
    struct launch launch = begin_launched(signal_stack);
    void *result = ((void *(*)(void *))launch.routine)(launch.argument);
    thread_settle(launch.routine);
    return result;
}

static int run_c11_thread(void *signal_stack)
{
    struct launch launch = begin_launched(signal_stack);
    int result = ((thrd_start_t)launch.routine)(launch.argument);
    thread_settle(launch.routine);
    return result;
}

static size_t stack_bytes_of(const pthread_attr_t *attr)
{
    size_t bytes = 0;
    pthread_attr_t defaults;
    if (attr != NULL) {
        pthread_attr_getstacksize(attr, &bytes);
    } else if (pthread_attr_init(&defaults) == 0) {
        pthread_attr_getstacksize(&defaults, &bytes);
        pthread_attr_destroy(&defaults);
    }
    return bytes;
}

/* What the creator keeps of a launch. */
struct creation {
    void *signal_stack; /* NULL if the thread is to start as it would without the agent. */
    bool owes_event;    /* The thread waits for it, and so is still there. */
};

static struct creation prepare_launch(const pthread_attr_t *attr, void *routine, void *argument)
{
    agent_start();
    switches_keep_child();
    switches_look();
    int saved_errno = errno;
    struct creation creation = {.signal_stack = agent_is_running() ? signal_stack_new() : NULL,
                                .owes_event = agent_runs(POOL_PROFILER_CPU)};
    errno = saved_errno;
    if (creation.signal_stack != NULL) {
        *launch_in(creation.signal_stack) =
            (struct launch){.routine = routine,
                            .argument = argument,
                            .stack_bytes = stack_bytes_of(attr),
                            .seeming_blocked = signals_seeming_blocked(),
                            .has_event = !creation.owes_event};
    }
    return creation;
}

/* `thread` is NULL if it could not be created. */
static void finish_launch(struct creation creation, const pthread_t *thread)
{
    if (thread == NULL) {
        signal_stack_free(creation.signal_stack);
    }
    if (thread == NULL || !creation.owes_event) {
        return;
    }
    struct guard guard;
    bool has_entered = guard_enter(&guard);
    struct launch *launch = launch_in(creation.signal_stack);
    /* A thread's clock is its id, inverted, above three bits that say which clock. */
    clockid_t clock = 0;
    (void)pthread_getcpuclockid(*thread, &clock);
    launch->event = cpu_open_event(~(clock >> 3));
    atomic_store(&launch->has_event, true);
    (void)syscall(SYS_futex, &launch->has_event, FUTEX_WAKE_PRIVATE, 1);
    if (has_entered) {
        guard_leave(&guard);
    }
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attr,
                          void *(*start_routine)(void *), void *arg)
{
    struct creation creation = prepare_launch(attr, (void *)start_routine, arg);
    if (creation.signal_stack == NULL) {
        return REAL(pthread_create)(thread, attr, start_routine, arg);
    }
    int failure = REAL(pthread_create)(thread, attr, run_posix_thread, creation.signal_stack);
    finish_launch(creation, failure == 0 ? thread : NULL);
    return failure;
}

EXPORT int thrd_create(thrd_t *thr, thrd_start_t func, void *arg)
{
    struct creation creation = prepare_launch(NULL, (void *)func, arg);
    if (creation.signal_stack == NULL) {
        return REAL(thrd_create)(thr, func, arg);
    }
    int outcome = REAL(thrd_create)(thr, run_c11_thread, creation.signal_stack);
    finish_launch(creation, outcome == thrd_success ? thr : NULL);
    return outcome;
}
