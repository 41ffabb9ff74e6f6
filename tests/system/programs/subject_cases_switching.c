/* A program that sleeps until it is told what to do, so that a test can switch its profilers in
 * between. A command is a line of `name action amount`. Each worker takes that as its thread's name
 * and acts, and the answer is the CPU time that they used. */
#include "tests/system/programs/subject.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    BLOCK_BYTES = 1 << 20,
    BLOCKS_MAX = 64,
    WAIT_MS = 10,
};

static struct {
    char name[16];
    char action[16];
    long amount;
    _Atomic long cpu_ns;
} command;

static pthread_barrier_t turn;

static __thread void *blocks[BLOCKS_MAX];
static __thread long block_count;

NAMED static void hold(long count)
{
    REQUIRE(block_count + count <= BLOCKS_MAX);
    for (long i = 0; i < count; i++) {
        blocks[block_count++] = malloc(BLOCK_BYTES);
    }
}

/* The last come first. */
static void release(long count)
{
    REQUIRE(count <= block_count);
    for (long i = 0; i < count; i++) {
        free(blocks[--block_count]);
    }
}

NAMED static void burn(long ms)
{
    subject_burn_ms(ms);
}

/* For a lock that the thread has itself. */
static void contend(long ms)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    long end_ns = subject_clock_ns(CLOCK_REALTIME) + ms * NS_PER_MS;
    struct timespec end = {end_ns / (1000 * NS_PER_MS), end_ns % (1000 * NS_PER_MS)};
    REQUIRE(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_timedlock(&mutex, &end) != 0);
    REQUIRE(pthread_mutex_unlock(&mutex) == 0);
}

/* Something for every profiler. */
static void do_each(long ms)
{
    hold(2);
    release(1);
    contend(WAIT_MS);
    REQUIRE(subject_call_plugin("throw_many", 3) == 3);
    burn(ms);
}

static void fork_briefly(long count)
{
    for (long i = 0; i < count; i++) {
        pid_t child = fork();
        if (child == 0) {
            _exit(close(STDIN_FILENO));
        }
        int status = -1;
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
}

/* The first worker counts on the lowest free descriptor, while the others are sampled. */
static void take_descriptors(long ms)
{
    static atomic_flag is_taken = ATOMIC_FLAG_INIT;
    bool is_first = !atomic_flag_test_and_set(&is_taken);
    for (long end_ns = subject_wall_ns() + ms * NS_PER_MS; subject_wall_ns() < end_ns;) {
        if (is_first) {
            REQUIRE(dup(STDOUT_FILENO) == 3 && close(3) == 0);
        } else {
            subject_spin(10000);
        }
    }
}

static void become(long user)
{
    REQUIRE(setuid(user) == 0);
}

static void unshare_pids(long unused)
{
    (void)unused;
    REQUIRE(unshare(CLONE_NEWPID) == 0);
}

static void act(void)
{
    static const struct {
        const char *name;
        void (*function)(long amount);
    } actions[] = {
        {"burn", burn},       {"each", do_each},         {"hold", hold},
        {"release", release}, {"contend", contend},      {"fork", fork_briefly},
        {"become", become},   {"unshare", unshare_pids}, {"dup", take_descriptors},
    };
    REQUIRE(prctl(PR_SET_NAME, command.name) == 0);
    long start_ns = subject_cpu_ns();
    for (size_t i = 0; i < sizeof actions / sizeof actions[0]; i++) {
        if (strcmp(actions[i].name, command.action) == 0) {
            actions[i].function(command.amount);
            command.cpu_ns += subject_cpu_ns() - start_ns;
            REQUIRE(prctl(PR_SET_NAME, "idle") == 0);
            return;
        }
    }
    scenario_fail("no such action");
}

static void *work(void *unused)
{
    for (;;) {
        pthread_barrier_wait(&turn);
        act();
        pthread_barrier_wait(&turn);
    }
    return unused;
}

static bool read_command(void)
{
    char line[64];
    if (fflush(stdout) != 0 || fgets(line, sizeof line, stdin) == NULL) {
        return false;
    }
    int amount_at = 0;
    REQUIRE(sscanf(line, "%15s %15s %n", command.name, command.action, &amount_at) == 2);
    command.amount = strtol(line + amount_at, NULL, 10);
    command.cpu_ns = 0;
    return true;
}

/* How many workers, or 0 for the only thread to be one; and 1 to do it all in a forked child. */
SCENARIO(obey)
{
    if (numbers[1] == 1 && fork() != 0) {
        int status = -1;
        REQUIRE(wait(&status) > 0 && status == 0);
        return;
    }
    REQUIRE(pthread_barrier_init(&turn, NULL, numbers[0] + 1) == 0);
    for (long i = 0; i < numbers[0]; i++) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0);
    }
    subject_report("pid", getpid());
    while (read_command()) {
        /* The workers sleep on. */
        if (strcmp(command.action, "alone") == 0) {
            subject_report("cpu_ns", 0);
            continue;
        }
        pthread_barrier_wait(&turn);
        if (numbers[0] == 0) {
            act();
        }
        pthread_barrier_wait(&turn);
        subject_report("cpu_ns", command.cpu_ns);
    }
    /* The agent leaves no child behind, but a worker may still be waiting for one. */
    siginfo_t child;
    for (int ms = 0; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0; ms++) {
        REQUIRE(ms < 10000);
        subject_sleep_ms(1);
    }
}

static void *work_and_nap(void *unused)
{
    for (;;) {
        subject_spin(200000);
        usleep(100);
    }
    return unused;
}

static void ignore(int number)
{
    (void)number;
}

/* ROUNDS of an exec, each while the other threads move their samplers to another signal. */
SCENARIO(exec_in_a_switch)
{
    REQUIRE(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
    if (numbers[0] == 0) {
        return;
    }
    for (int i = 0; i < 8; i++) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, work_and_nap, NULL) == 0);
    }
    REQUIRE(signal(SIGURG, ignore) != SIG_ERR);
    usleep(numbers[0] % 10 * 200);
    char rounds[24];
    (void)snprintf(rounds, sizeof rounds, "%ld", numbers[0] - 1);
    execl("/proc/self/exe", "subject", "exec_in_a_switch", rounds, NULL);
    scenario_fail("exec");
}
