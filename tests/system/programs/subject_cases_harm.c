/* What a profiler could break. Each scenario fails by itself if it notices the agent. */
#include "tests/system/programs/subject.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

static atomic_bool is_over;
static long amount;

static void allocate_some(long count)
{
    for (long i = 0; i < count; i++) {
        void *block = malloc(100 + i * 997 % 50000);
        subject_keep(block);
        free(block);
    }
}

static void expect_success(pid_t child)
{
    int status = -1;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    REQUIRE(status == 0);
}

static pid_t start_child(long number)
{
    char *const words[] = {"true", NULL};
    pid_t child = -1;
    if (number % 8 == 0) {
        REQUIRE(posix_spawn(&child, "/bin/true", NULL, NULL, words, environ) == 0);
        return child;
    }
    child = number % 8 == 1 ? _Fork() : fork();
    if (child == 0) {
        /* Of any length, so that a sample is due at every point of the exec. */
        subject_spin(number * 7919 % 400000);
        execv("/bin/true", words);
        _exit(1);
    }
    return child;
}

static void *fork_or_work(void *number)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (*(long *)number < 2) {
        for (long i = 0; i < amount / 2; i++) {
            expect_success(start_child(i));
        }
        is_over = true;
    }
    while (!is_over) {
        pthread_mutex_lock(&lock);
        allocate_some(10);
        pthread_mutex_unlock(&lock);
        subject_spin(100000);
        sched_yield();
    }
    return NULL;
}

/* How many. */
SCENARIO(fork_and_exec)
{
    amount = numbers[0];
    scenario_threads(4, fork_or_work);
}

static void *load_or_throw(void *number)
{
    for (long end_ns = subject_wall_ns() + amount * NS_PER_MS; subject_wall_ns() < end_ns;) {
        if (*(long *)number % 2 == 0) {
            REQUIRE(subject_call_plugin("throw_each_kind", 3) == 3);
        } else {
            void *library = dlopen(*(long *)number == 1 ? "libz.so.1" : "libresolv.so.2", RTLD_NOW);
            REQUIRE(library != NULL && dlclose(library) == 0);
        }
        allocate_some(20);
    }
    return NULL;
}

/* Milliseconds. */
SCENARIO(load_and_throw)
{
    amount = numbers[0];
    scenario_threads(4, load_or_throw);
}

static volatile sig_atomic_t counts[NSIG];

static void count_signal(int number)
{
    counts[number]++;
}

SCENARIO(own_signals)
{
    REQUIRE(signal(SIGURG, count_signal) == SIG_DFL && signal(SIGPROF, count_signal) == SIG_DFL);
    struct timeval period = {.tv_usec = 5000};
    REQUIRE(setitimer(ITIMER_PROF, &(struct itimerval){period, period}, NULL) == 0);
    subject_burn_ms(100);
    REQUIRE(counts[SIGPROF] > 5 && counts[SIGURG] == 0);
    REQUIRE(raise(SIGURG) == 0 && counts[SIGURG] == 1);

    sigset_t urgent;
    sigset_t pending;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    REQUIRE(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0 && raise(SIGURG) == 0);
    REQUIRE(counts[SIGURG] == 1 && sigpending(&pending) == 0 && sigismember(&pending, SIGURG));
    REQUIRE(sigprocmask(SIG_UNBLOCK, &urgent, NULL) == 0 && counts[SIGURG] == 2);

    /* As a daemon does. */
    REQUIRE(setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL) == 0);
    REQUIRE(signal(SIGURG, SIG_DFL) == count_signal);
    for (int number = 1; number < NSIG; number++) {
        (void)signal(number, SIG_DFL);
    }
    REQUIRE(close_range(3, UINT_MAX, 0) == 0);
    subject_burn_ms(100);
}

static _Atomic long answers;

static void answer(int number)
{
    (void)number;
    answers++;
}

NAMED static void *until_over(void *unused)
{
    while (!is_over) {
    }
    return unused;
}

/* How many. As Go preempts a thread, each signal is sent only once the last has been answered. */
SCENARIO(urgent_signals)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, until_over, NULL) == 0 && signal(SIGURG, answer) == SIG_DFL);
    clockid_t clock;
    REQUIRE(pthread_getcpuclockid(thread, &clock) == 0);
    for (long end_ns = subject_clock_ns(clock) + 20 * NS_PER_MS; subject_clock_ns(clock) < end_ns;) {
        sched_yield();
    }
    for (long sent = 1; sent <= numbers[0]; sent++) {
        REQUIRE(pthread_kill(thread, SIGURG) == 0);
        for (long end_ns = subject_wall_ns() + 10000 * NS_PER_MS; answers < sent;) {
            REQUIRE(subject_wall_ns() < end_ns);
            usleep(1);
        }
    }
    subject_report("cpu_ns", subject_clock_ns(clock));
    is_over = true;
    REQUIRE(pthread_join(thread, NULL) == 0 && answers == numbers[0]);
}

/* As PostgreSQL wakes its processes. */
SCENARIO(signal_descriptor)
{
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    REQUIRE(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0);
    int fd = signalfd(-1, &urgent, SFD_NONBLOCK);
    struct signalfd_siginfo info;
    for (int i = 0; i < 10; i++) {
        subject_burn_ms(10);
        REQUIRE(read(fd, &info, sizeof info) < 0 && kill(getpid(), SIGURG) == 0);
        REQUIRE(read(fd, &info, sizeof info) == sizeof info && info.ssi_code == SI_USER);
    }
}

NAMED static void *on_full_stack(void *unused)
{
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    REQUIRE(pthread_getattr_np(pthread_self(), &attributes) == 0);
    REQUIRE(pthread_attr_getstack(&attributes, &bottom, &size) == 0);
    /* Has the loader bind the calls below while there is room for that. */
    allocate_some(1);
    subject_sleep_ms(0);
    subject_burn_ms(0);
    char ballast[(char *)&size - (char *)bottom - amount];
    subject_keep(ballast);
    subject_burn_ms(50);
    allocate_some(1000);
    subject_sleep_ms(2);
    return unused;
}

/* The bytes that are left on the least stack that a thread may have. */
SCENARIO(small_stacks)
{
    static char tiny[2048];
    amount = numbers[0];
    pthread_attr_t attributes;
    pthread_t thread;
    REQUIRE(pthread_attr_init(&attributes) == 0 &&
            pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    REQUIRE(pthread_create(&thread, &attributes, on_full_stack, NULL) == 0 &&
            pthread_join(thread, NULL) == 0);
    /* Some processors' kernels refuse it. */
    (void)sigaltstack(&(stack_t){.ss_sp = tiny, .ss_size = sizeof tiny}, NULL);
    subject_burn_ms(20);
}

static void *never_retry(void *number)
{
    const struct timespec brief = {.tv_nsec = 20000};
    sigset_t none;
    uint64_t all = UINT64_MAX;
    sigemptyset(&none);
    int epoll = epoll_create1(0);
    struct epoll_event event;
    /* One blocks every signal behind the agent's back, so that samples pile up. */
    if (*(long *)number == 0) {
        REQUIRE(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all) == 0);
    }
    for (long turn = 0, end_ns = subject_wall_ns() + amount * NS_PER_MS; subject_wall_ns() < end_ns;
         turn++) {
        subject_spin(turn * 7919 % 100000);
        REQUIRE(poll(NULL, 0, turn % 16 == 0) == 0);
        REQUIRE(epoll_wait(epoll, &event, 1, turn % 16 == 8) == 0);
        REQUIRE(nanosleep(&brief, NULL) == 0);
        REQUIRE(ppoll(NULL, 0, &brief, &none) == 0);
    }
    return NULL;
}

/* Milliseconds. */
SCENARIO(no_retries)
{
    amount = numbers[0];
    scenario_threads(3, never_retry);
}

static long count_entries(const char *path)
{
    long count = 0;
    DIR *directory = opendir(path);
    REQUIRE(directory != NULL);
    while (readdir(directory) != NULL) {
        count++;
    }
    closedir(directory);
    return count;
}

static long count_lines(const char *path)
{
    long count = 0;
    FILE *file = fopen(path, "r");
    for (int byte; file != NULL && (byte = getc(file)) != EOF;) {
        count += byte == '\n';
    }
    REQUIRE(file == NULL || fclose(file) == 0);
    return count;
}

static void *work_until_cancelled(void *unused)
{
    for (;;) {
        allocate_some(10);
        subject_sleep_ms(1);
    }
    return unused;
}

/* How many threads come and go. */
SCENARIO(footprint)
{
    for (long i = 0; i < numbers[0]; i++) {
        pthread_t thread;
        void *result;
        REQUIRE(pthread_create(&thread, NULL, work_until_cancelled, NULL) == 0);
        subject_spin(i * 7919 % 100000);
        REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 &&
                result == PTHREAD_CANCELED);
    }
    errno = EDOM;
    subject_burn_ms(20);
    REQUIRE(errno == EDOM && dlerror() == NULL);
    subject_report("descriptors", count_entries("/proc/self/fd"));
    subject_report("mappings", count_lines("/proc/self/maps"));
    subject_report("timer_lines", count_lines("/proc/self/timers"));
}

static void forbid(long call, long action)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1),
        BPF_STMT(BPF_RET, action),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){4, steps}) == 0);
}

/* Runs the shell command in COMMAND, where perf_event_open fails or, given 1, kills. */
SCENARIO(without_perf)
{
    forbid(SYS_perf_event_open,
           numbers[0] == 1 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM);
    execl("/bin/sh", "sh", "-c", "eval \"$COMMAND\"", NULL);
}

NAMED static void *in_sandbox(void *unused)
{
    subject_burn_ms(100);
    return unused;
}

/* Kills itself for perf_event_open or, given 1, for returning from a signal handler. */
SCENARIO(enter_sandbox)
{
    subject_burn_ms(20);
    forbid(numbers[0] == 1 ? SYS_rt_sigreturn : SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS);
    subject_burn_ms(20);
    scenario_threads(1, in_sandbox);
}
