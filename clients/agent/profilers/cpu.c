#include "clients/agent/profilers/cpu.h"

#include "clients/agent/agent.h"
#include "clients/agent/profilers/blocked.h"
#include "clients/agent/sample.h"
#include "clients/agent/sandbox.h"
#include "clients/agent/shared_pool.h"
#include "clients/agent/signals.h"
#include "clients/agent/thread.h"
#include "clients/agent/walk/machine.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define TIMER_BESIDE_PERF_NS (4 * NS_PER_MS)
#define BY_TICK ", so samples come at the kernel's tick"

enum {
    /* Kernel time may be that of page faults, which end in no system call. So once the timer has
     * met none for this many of its periods, */
    PATIENT_PERIODS = 32,
    /* as much kernel time as this many is paid wherever the thread is. */
    OVERDUE_PERIODS = 4,
};

static __thread struct {
    struct cpu_event event;
    int timer;
    bool has_timer;
    pid_t pid; /* Whose they are: a child inherits neither. */
    int64_t paid_ns;
    unsigned patience; /* Periods left in which the timer waits for a system call. */
} self;

/* Refusals that will hold for every other thread too. */
static atomic_bool is_perf_denied;

static int64_t timer_period_ns(void)
{
    bool is_alone = self.event.page == NULL;
    return is_alone || agent.interval_ns > TIMER_BESIDE_PERF_NS ? agent.interval_ns
                                                                : TIMER_BESIDE_PERF_NS;
}

static int64_t perf_share_ns(int64_t owed_ns)
{
    /* Without system calls, a little more: for the signals that interrupts swallow. */
    int64_t most_ns = agent.interval_ns + (self.patience > 0 ? 0 : agent.interval_ns / 16);
    return owed_ns < most_ns ? owed_ns : most_ns;
}

static int64_t timer_share_ns(int64_t owed_ns, const ucontext_t *context)
{
    if (self.event.page == NULL) {
        return owed_ns;
    }
    /* Up to an interval is the next perf sample's. */
    int64_t kernel_ns = owed_ns - agent.interval_ns;
    if (machine_is_leaving_system_call(context)) {
        self.patience = PATIENT_PERIODS;
        return kernel_ns >= agent.interval_ns / 2 ? kernel_ns : 0;
    }
    if (self.patience > 0) {
        self.patience--;
        return 0;
    }
    return kernel_ns >= OVERDUE_PERIODS * timer_period_ns() ? kernel_ns : 0;
}

static void pay(const struct origin *origin, int64_t weight_ns)
{
    self.paid_ns += weight_ns;
    sample_record(origin, &(struct weight){.profiler = POOL_PROFILER_CPU, .value = weight_ns});
}

static bool on_signal(const siginfo_t *info, const ucontext_t *context)
{
    bool is_perf = info->si_code == POLL_IN;
    bool is_timer = info->si_code == SI_TIMER && info->si_value.sival_ptr == &self;
    struct guard guard;
    if ((is_perf || is_timer) && agent_runs(POOL_PROFILER_CPU) && guard_enter_in_handler(&guard)) {
        int64_t cpu_ns = agent_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        int64_t owed_ns = cpu_ns - self.paid_ns;
        int64_t weight_ns = is_perf ? perf_share_ns(owed_ns) : timer_share_ns(owed_ns, context);
        if (weight_ns > 0) {
            pay(&(struct origin){.context = context}, weight_ns);
        }
        blocked_notice(context, cpu_ns);
        guard_leave(&guard);
    }
    return is_perf || is_timer;
}

static const char *explain_refusal(int cause)
{
    switch (cause) {
    case EACCES:
        return "perf events are denied (kernel.perf_event_paranoid must be 2 or less)" BY_TICK;
    case EPERM:
        return "perf events are denied (a seccomp filter must allow perf_event_open)" BY_TICK;
    case EMFILE:
    case ENFILE:
        return "a thread found no free descriptor for its perf event" BY_TICK;
    default:
        return "perf events are not available (perf_event_open fails)" BY_TICK;
    }
}

static bool send_signals_to(int fd, pid_t tid, int signal)
{
    struct f_owner_ex owner = {F_OWNER_TID, tid};
    return fcntl(fd, F_SETOWN_EX, &owner) == 0 && fcntl(fd, F_SETSIG, signal) == 0 &&
           fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

/* Returns NULL, or why there is none. */
static const char *open_perf_event(pid_t tid, struct cpu_event *event)
{
    if (atomic_load(&is_perf_denied) || sandbox_room() < SANDBOX_PERF) {
        return explain_refusal(EPERM);
    }
    /* A signal raised in the kernel could end a poll() with EINTR, so kernel time is left out even
     * where it is permitted. */
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attr,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = agent.interval_ns,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .remove_on_exec = 1,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0) {
        atomic_store(&is_perf_denied, errno == EACCES || errno == EPERM || errno == ENOSYS);
        return explain_refusal(errno);
    }
    void *page = send_signals_to(fd, tid, event->signal)
                     ? mmap(NULL, getauxval(AT_PAGESZ), PROT_READ, MAP_SHARED, fd, 0)
                     : MAP_FAILED;
    /* close() would be a cancellation point. */
    (void)syscall(SYS_close, fd);
    if (page == MAP_FAILED) {
        return "a thread's perf event found no locked memory (raise ulimit -l)" BY_TICK;
    }
    event->page = page;
    return NULL;
}

struct cpu_event cpu_open_event(pid_t tid)
{
    struct cpu_event event = {.signal = signals_current()};
    if (agent_runs(POOL_PROFILER_CPU)) {
        event.refusal = open_perf_event(tid, &event);
    }
    return event;
}

static bool start_timer(void)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID,
        .sigev_signo = self.event.signal,
        .sigev_value.sival_ptr = &self,
        ._sigev_un._tid = gettid(),
    };
    self.has_timer = syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &self.timer) == 0;
    struct timespec period = {timer_period_ns() / NS_PER_SECOND, timer_period_ns() % NS_PER_SECOND};
    return self.has_timer && syscall(SYS_timer_settime, self.timer, 0,
                                     &(struct itimerspec){period, period}, NULL) == 0;
}

static void report_tick(const char *refusal)
{
    struct timespec tick = {0};
    (void)clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    shared_pool_report_interval(tick.tv_nsec);
    shared_pool_report(POOL_PROFILER_CPU, POOL_PROFILER_DEGRADED, refusal);
}

static void start_sources(const struct cpu_event *event)
{
    self.pid = agent.pid;
    self.event = event != NULL ? *event : cpu_open_event(gettid());
    const char *refusal = self.event.refusal;
    bool has_timer = start_timer();
    if (refusal != NULL && !has_timer) {
        shared_pool_report(POOL_PROFILER_CPU, POOL_PROFILER_UNSUPPORTED,
                           "a thread could have neither a perf event nor a timer");
    } else if (refusal != NULL) {
        report_tick(refusal);
    } else if (!has_timer) {
        shared_pool_report(POOL_PROFILER_CPU, POOL_PROFILER_DEGRADED,
                           "a thread could have no timer (raise ulimit -i), so its time in the "
                           "kernel is counted at its end");
    }
}

static void follow_signal(void)
{
    if (agent_runs(POOL_PROFILER_CPU) && self.pid == agent.pid &&
        self.event.signal != signals_current()) {
        cpu_end_thread();
        start_sources(NULL);
    }
}

bool cpu_start(enum pool_profiler profiler)
{
    static const struct sampler sampler = {on_signal, follow_signal};
    if (!signals_start(&sampler)) {
        shared_pool_report(profiler, POOL_PROFILER_UNSUPPORTED, "it cannot handle SIGURG");
        return false;
    }
    shared_pool_report_interval(agent.interval_ns);
    return true;
}

void cpu_begin_thread(const struct cpu_event *event)
{
    if (agent_runs(POOL_PROFILER_CPU)) {
        self.paid_ns = agent_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        start_sources(event);
    }
}

void cpu_settle(const void *leaf)
{
    if (!agent_runs(POOL_PROFILER_CPU) || self.pid != agent.pid) {
        return;
    }
    int64_t cpu_ns = agent_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t owed_ns = cpu_ns - self.paid_ns;
    /* Less than an interval is paid in full or not at all, or short threads would make a storm. */
    if (owed_ns > (int64_t)(thread_random() % (uint64_t)agent.interval_ns)) {
        tailrace_attr late = tailrace_bool(SAMPLE_LATE_KEY, true);
        pay(&(struct origin){.leaf = leaf, .attrs = &late, .attr_count = 1},
            owed_ns > agent.interval_ns ? owed_ns : agent.interval_ns);
    }
    self.paid_ns = cpu_ns;
}

void cpu_end_thread(void)
{
    if (self.pid != getpid()) {
        return;
    }
    if (self.event.page != NULL) {
        (void)munmap(self.event.page, getauxval(AT_PAGESZ));
    }
    if (self.has_timer) {
        (void)syscall(SYS_timer_delete, self.timer);
    }
    self.pid = 0;
}
