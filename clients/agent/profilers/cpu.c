#include "clients/agent/profilers/cpu.h"

#include "clients/agent/agent.h"
#include "clients/agent/profilers/blocked.h"
#include "clients/agent/profilers/page_fault.h"
#include "clients/agent/sample.h"
#include "clients/agent/shared_pool.h"
#include "clients/agent/signals.h"
#include "clients/agent/switches.h"
#include "clients/agent/thread.h"
#include "clients/agent/walk/machine.h"

#include <unistd.h>

#define TIMER_BESIDE_PERF_NS (4 * NS_PER_MS)
/* The most CPU time that a thread uses before it sees a new wish, but for a tick. */
#define LOOK_EVERY_NS (10 * NS_PER_MS)

enum {
    /* Not every page fault can be told from user time. So once the timer has met no fault and no
     * system call for this many of its periods, */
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
    unsigned patience; /* Periods left in which the timer waits for a system call or a fault. */
} self;

static int64_t interval_ns(void)
{
    return self.event.perf.interval_ns;
}

static bool has_perf(void)
{
    return self.event.perf.place != NULL;
}

/* How often the timer may have to pay. */
static int64_t timer_interval_ns(void)
{
    return !has_perf() || interval_ns() > TIMER_BESIDE_PERF_NS ? interval_ns()
                                                               : TIMER_BESIDE_PERF_NS;
}

static int64_t timer_period_ns(void)
{
    return interval_ns() == 0 || interval_ns() > LOOK_EVERY_NS ? LOOK_EVERY_NS
                                                               : timer_interval_ns();
}

static int64_t perf_share_ns(int64_t owed_ns)
{
    /* Without system calls, a little more: for the signals that interrupts swallow. */
    int64_t most_ns = interval_ns() + (self.patience > 0 ? 0 : interval_ns() / 16);
    return owed_ns < most_ns ? owed_ns : most_ns;
}

static int64_t timer_share_ns(int64_t owed_ns, const ucontext_t *context)
{
    if (!has_perf()) {
        bool is_early =
            interval_ns() > LOOK_EVERY_NS && owed_ns < interval_ns() - LOOK_EVERY_NS / 2;
        return is_early ? 0 : owed_ns;
    }
    /* Up to an interval is the next perf sample's. */
    int64_t kernel_ns = owed_ns - interval_ns();
    if (machine_is_leaving_system_call(context) || page_fault_is_ending(context)) {
        self.patience = PATIENT_PERIODS;
        return kernel_ns >= interval_ns() / 2 ? kernel_ns : 0;
    }
    if (self.patience > 0) {
        self.patience--;
        return 0;
    }
    return kernel_ns >= OVERDUE_PERIODS * timer_interval_ns() ? kernel_ns : 0;
}

static void pay(const struct origin *origin, int64_t weight_ns)
{
    if (weight_ns > 0) {
        self.paid_ns += weight_ns;
        sample_record(origin, &(struct weight){.profiler = POOL_PROFILER_CPU, .value = weight_ns});
    }
}

static void pay_late(const void *leaf, int64_t weight_ns)
{
    tailrace_attr late = tailrace_bool(SAMPLE_LATE_KEY, true);
    pay(&(struct origin){.leaf = leaf, .attrs = &late, .attr_count = 1}, weight_ns);
}

/* Not yet open. */
static struct cpu_event wanted_event(pid_t tid, int signal)
{
    struct cpu_event event = {.perf = {.tid = tid, .signal = signal}};
    if (agent_runs(POOL_PROFILER_CPU)) {
        event.perf.interval_ns = agent_interval_ns();
        event.start = agent_start_of(POOL_PROFILER_CPU);
    }
    return event;
}

struct cpu_event cpu_open_event(pid_t tid)
{
    struct cpu_event event = wanted_event(tid, signals_current());
    if (event.perf.interval_ns != 0) {
        perf_event_open(&event.perf);
    }
    return event;
}

static bool set_timer(void)
{
    if (!self.has_timer) {
        struct sigevent event = {
            .sigev_notify = SIGEV_THREAD_ID,
            .sigev_signo = self.event.perf.signal,
            .sigev_value.sival_ptr = &self,
            ._sigev_un._tid = self.event.perf.tid,
        };
        self.has_timer =
            syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &self.timer) == 0;
    }
    struct timespec period = {.tv_nsec = timer_period_ns()};
    return self.has_timer && syscall(SYS_timer_settime, self.timer, 0,
                                     &(struct itimerspec){period, period}, NULL) == 0;
}

static void report_tick(const char *refusal)
{
    struct timespec tick = {0};
    (void)clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    shared_pool_report_tick(tick.tv_nsec);
    shared_pool_report(POOL_PROFILER_CPU, POOL_PROFILER_DEGRADED, refusal);
}

static void use_event(const struct cpu_event *event)
{
    self.event = *event;
    const char *refusal = event->perf.refusal;
    bool has_timer = set_timer();
    if (refusal != NULL && !has_timer) {
        shared_pool_report(POOL_PROFILER_CPU, POOL_PROFILER_UNSUPPORTED,
                           "a thread could have neither a perf event nor a timer");
    } else if (refusal != NULL) {
        report_tick(refusal);
    } else if (!has_timer && has_perf()) {
        shared_pool_report(POOL_PROFILER_CPU, POOL_PROFILER_DEGRADED,
                           "a thread could have no timer (raise ulimit -i), so its time in the "
                           "kernel is counted at its end");
    }
}

/* Whether `cpu` has been on ever since the thread's last sample, so that it owes the time since. */
static bool is_in_debt(void)
{
    return interval_ns() != 0 && agent_runs(POOL_PROFILER_CPU) &&
           self.event.start == agent_start_of(POOL_PROFILER_CPU);
}

bool cpu_is_behind(void)
{
    struct cpu_event wanted = wanted_event(0, 0);
    return self.pid == agent.pid &&
           (wanted.perf.interval_ns != interval_ns() || wanted.start != self.event.start ||
            perf_event_has_ended(&self.event.perf));
}

/* For a thread that is running, at any moment. */
static struct cpu_event open_own_event(int signal)
{
    struct cpu_event event = wanted_event(self.event.perf.tid, signal);
    if (event.perf.interval_ns != 0) {
        perf_event_open_aside(&event.perf);
    }
    return event;
}

/* `context` is as in struct origin. The signal stays, since only signals.c can open another. */
static void catch_up(const ucontext_t *context)
{
    int64_t cpu_ns = agent_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (is_in_debt() && context != NULL) {
        pay(&(struct origin){.context = context}, cpu_ns - self.paid_ns);
    } else if (is_in_debt()) {
        pay_late(NULL, cpu_ns - self.paid_ns);
    }
    self.paid_ns = cpu_ns;
    perf_event_close(&self.event.perf);
    struct cpu_event event = open_own_event(self.event.perf.signal);
    use_event(&event);
}

void cpu_catch_up(void)
{
    /* A child of vfork has its parent's variables. */
    if (cpu_is_behind() && getpid() == self.pid) {
        catch_up(NULL);
    }
}

static void take_sample(bool is_perf, const ucontext_t *context)
{
    int64_t cpu_ns = agent_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t owed_ns = cpu_ns - self.paid_ns;
    pay(&(struct origin){.context = context},
        is_perf ? perf_share_ns(owed_ns) : timer_share_ns(owed_ns, context));
    blocked_notice(context, cpu_ns);
}

static bool on_signal(const siginfo_t *info, const ucontext_t *context)
{
    bool is_perf = info->si_code == POLL_IN;
    bool is_timer = info->si_code == SI_TIMER && info->si_value.sival_ptr == &self;
    struct guard guard;
    if ((is_perf || is_timer) && agent_is_running() && guard_enter_in_handler(&guard)) {
        switches_follow_in_handler();
        if (cpu_is_behind()) {
            catch_up(context);
        } else if (is_in_debt()) {
            take_sample(is_perf, context);
        }
        guard_leave(&guard);
    }
    return is_perf || is_timer;
}

static void start_sources(struct cpu_event event)
{
    self.pid = agent.pid;
    self.has_timer = false;
    event.perf.tid = gettid();
    event.perf.signal = event.perf.signal != 0 ? event.perf.signal : signals_current();
    use_event(&event);
}

static void follow_signal(void)
{
    if (!agent_is_running() || self.pid != agent.pid ||
        self.event.perf.signal == signals_current()) {
        return;
    }
    bool was_in_debt = is_in_debt();
    cpu_end_thread();
    start_sources(open_own_event(signals_current()));
    if (!was_in_debt) {
        self.paid_ns = agent_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    }
}

bool cpu_start(enum pool_profiler profiler)
{
    static const struct sampler sampler = {on_signal, follow_signal};
    if (!signals_start(&sampler)) {
        shared_pool_report(profiler, POOL_PROFILER_UNSUPPORTED, "it cannot handle SIGURG");
        return false;
    }
    return true;
}

void cpu_begin_thread(const struct cpu_event *event)
{
    if (signals_current() == 0) {
        return;
    }
    start_sources(event != NULL ? *event : cpu_open_event(gettid()));
    self.paid_ns = interval_ns() == 0 ? 0 : agent_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

void cpu_settle(const void *leaf)
{
    if (!is_in_debt() || self.pid != agent.pid) {
        return;
    }
    int64_t cpu_ns = agent_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t owed_ns = cpu_ns - self.paid_ns;
    /* Less than an interval is paid in full or not at all, or short threads would make a storm. */
    if (owed_ns > (int64_t)(thread_random() % (uint64_t)interval_ns())) {
        pay_late(leaf, owed_ns > interval_ns() ? owed_ns : interval_ns());
    }
    self.paid_ns = cpu_ns;
}

void cpu_end_thread(void)
{
    if (self.pid != getpid()) {
        return;
    }
    perf_event_close(&self.event.perf);
    if (self.has_timer) {
        (void)syscall(SYS_timer_delete, self.timer);
    }
    self.pid = 0;
}
