/* Programs with signals of their own. Each fails by itself if it notices the agent's. */
#include "tests/system/programs/subject.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/time.h>

static atomic_bool is_over;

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
    REQUIRE(pthread_create(&thread, NULL, until_over, NULL) == 0 &&
            signal(SIGURG, answer) == SIG_DFL);
    clockid_t clock;
    REQUIRE(pthread_getcpuclockid(thread, &clock) == 0);
    for (long end_ns = subject_clock_ns(clock) + 20 * NS_PER_MS;
         subject_clock_ns(clock) < end_ns;) {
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

/* As a daemon that handles every signal, and takes them only while it waits. */
SCENARIO(every_handler)
{
    for (int number = 1; number < SIGRTMIN; number++) {
        (void)signal(number, count_signal);
    }
    sigset_t all;
    sigset_t none;
    sigfillset(&all);
    sigemptyset(&none);
    REQUIRE(sigprocmask(SIG_BLOCK, &all, NULL) == 0);
    const struct timespec brief = {.tv_nsec = 1000};
    for (int i = 0; i < 20; i++) {
        subject_burn_ms(5);
        REQUIRE(ppoll(NULL, 0, &brief, &none) == 0 && sigtimedwait(&all, NULL, &brief) < 0);
    }
    REQUIRE(raise(SIGWINCH) == 0 && counts[SIGWINCH] == 0);
    REQUIRE(sigsuspend(&none) < 0 && counts[SIGWINCH] == 1 && counts[SIGURG] == 0);
}

static size_t ballast_bytes;

static void work_in_handler(int number)
{
    char ballast[ballast_bytes];
    memset(ballast, number, sizeof ballast);
    subject_keep(ballast);
    subject_burn_ms(20);
}

SCENARIO(handler_stacks)
{
    /* Has the loader bind the handler's calls while there is room for that. */
    ballast_bytes = 64;
    work_in_handler(0);
    /* Room for one signal's frame and the handler, and not for a sample on top. */
    size_t bytes = sysconf(_SC_MINSIGSTKSZ) + 4096;
    ballast_bytes = 3072;
    char *memory =
        mmap(NULL, 4096 + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(memory, 4096, PROT_NONE) == 0);
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = memory + 4096, .ss_size = bytes}, NULL) == 0);
    struct sigaction action = {.sa_handler = work_in_handler, .sa_flags = SA_ONSTACK};
    REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    REQUIRE(sigaction(SIGUSR1, NULL, &action) == 0 && !sigismember(&action.sa_mask, SIGURG));
    /* One that did not ask for a signal stack has the thread's own. */
    ballast_bytes = 1 << 20;
    REQUIRE(signal(SIGURG, work_in_handler) == SIG_DFL && raise(SIGURG) == 0);
}
