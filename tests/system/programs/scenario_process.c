/* Things that programs do to their process. Each goes on recording afterwards. */
#include "tests/system/programs/scenario.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

enum {
    EVENTS_PER_CHILD = 300,
    NOBODY = 65534,
};

static atomic_bool is_over;
static long child_count;

static void *write_in_child(void *unused __attribute__((unused)))
{
    scenario_write(EVENTS_PER_CHILD / 2, EVENTS_PER_CHILD / 2);
    return NULL;
}

static void fork_children(void)
{
    for (long i = 0; i < child_count; i++) {
        TAILRACE_SCOPE("test", "forking");
        /* Every other one bypasses the C library, and so its atfork handlers. */
        bool is_raw = i % 2 == 1;
        pid_t child = is_raw ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
        REQUIRE(child >= 0);
        if (child == 0) {
            /* A new thread first, which takes the lane that the forking thread once had. */
            if (is_raw) {
                write_in_child(NULL);
            } else {
                scenario_threads(1, write_in_child);
            }
            scenario_write(0, EVENTS_PER_CHILD / 2);
            _exit(0);
        }
        int status;
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
}

static atomic_long busy_events;
static pthread_barrier_t started;

static void *stay_busy_or_fork(void *number)
{
    pthread_barrier_wait(&started);
    if (*(long *)number == 0) {
        fork_children();
        atomic_store(&is_over, true);
    }
    while (!atomic_load(&is_over)) {
        for (int i = 0; i < 100; i++) {
            TAILRACE_SCOPE("test", "busy");
        }
        atomic_fetch_add(&busy_events, 100);
        usleep(100);
    }
    return NULL;
}

/* CHILDREN. Prints how many spans the other threads wrote meanwhile. */
SCENARIO(forks)
{
    child_count = numbers[0];
    REQUIRE(pthread_barrier_init(&started, NULL, 4) == 0);
    scenario_write(-1, 1);
    scenario_threads(4, stay_busy_or_fork);
    printf("%ld\n", atomic_load(&busy_events));
}

/* The parent exits at once, and the child records only when it gets a line. */
SCENARIO(daemon)
{
    scenario_write(0, 1);
    if (fork() == 0) {
        scenario_pause();
        scenario_write(1, 1);
        _exit(0);
    }
}

SCENARIO(exec)
{
    scenario_write(-1, 1);
    execl("/proc/self/exe", "scenario", "numbered", "1", "1000", NULL);
    scenario_fail("exec");
}

/* Records, and after a line becomes `true` or, given 1, `cat`. */
SCENARIO(become)
{
    scenario_write(0, 1);
    scenario_pause();
    const char *program = numbers[0] == 1 ? "cat" : "true";
    execlp(program, program, NULL);
    scenario_fail("exec");
}

static int end_by;

static void *end_after_a_line(void *unused __attribute__((unused)))
{
    scenario_pause();
    if (end_by < 0) {
        /* A sanitizer's handler would exit in its place. */
        (void)signal(-end_by, SIG_DFL);
        (void)raise(-end_by);
    }
    _exit(end_by);
}

/* A STATUS for _exit, or minus a signal. With a second number, the first thread has left by then.
 */
SCENARIO(end)
{
    end_by = (int)numbers[0];
    scenario_write(0, 1);
    if (numbers[1] != 0) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, end_after_a_line, NULL) == 0);
        pthread_exit(NULL);
    }
    end_after_a_line(NULL);
}

static ssize_t die_in_write(void *cookie __attribute__((unused)),
                            const char *bytes __attribute__((unused)),
                            size_t size __attribute__((unused)))
{
    return raise(SIGKILL);
}

/* After a line, it is killed while exit() flushes a stream, which follows all destructors. */
SCENARIO(die_in_exit)
{
    scenario_write(0, 1);
    scenario_pause();
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = die_in_write});
    REQUIRE(stream != NULL && fputc('x', stream) == 'x');
}

/* EVENTS, enough to need blocks that the pool did not have before. */
SCENARIO(close_all)
{
    scenario_write(0, 1);
    closefrom(0);
    scenario_write(1, numbers[0] - 1);
    usleep(100000);
}

/* EVENTS for each line of input, as another user. */
SCENARIO(drop_uid)
{
    scenario_write(0, 1);
    REQUIRE(chdir("/") == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    for (long written = 1; scenario_pause(); written += numbers[0]) {
        scenario_write(written, numbers[0]);
    }
    _exit(0);
}

/* BYTES as the limit on file sizes. */
SCENARIO(file_limit)
{
    struct rlimit limit = {(rlim_t)numbers[0], (rlim_t)numbers[0]};
    REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    scenario_write(0, 1000);
}

/* Records after locking its memory, under the usual limit on that. */
SCENARIO(locked)
{
    struct rlimit limit = {8 << 20, 8 << 20};
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && setuid(NOBODY) == 0);
    REQUIRE(mlockall(MCL_FUTURE) == 0);
    scenario_write(0, 1000);
    _exit(0);
}

/* Records with no address space to spare, and again once there is some. */
SCENARIO(cramped)
{
    struct rlimit before;
    REQUIRE(getrlimit(RLIMIT_AS, &before) == 0);
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){1 << 20, before.rlim_max}) == 0);
    scenario_write(0, 1000);
    REQUIRE(setrlimit(RLIMIT_AS, &before) == 0 && tailrace_init(NULL) == TAILRACE_OK);
    scenario_write(1000, 1);
}

static volatile long handled;

static void on_alarm(int signal __attribute__((unused)))
{
    TAILRACE_SCOPE("test", "handler");
    tailrace_attr_int("h", handled);
    TAILRACE_MARK("test", "in handler");
    handled = handled + 1;
}

/* EVENTS in three forms, under a storm of signals. Prints how many signals there were. */
SCENARIO(signals)
{
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_RESTART};
    struct itimerval often = {{0, 50}, {0, 50}};
    REQUIRE(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
    for (long n = 0; n < numbers[0]; n++) {
        TAILRACE_SCOPE("test", "interrupted");
        TAILRACE_MARK("test", "bare");
        scenario_write(n, 1);
    }
    REQUIRE(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
    printf("%ld\n", handled);
}
