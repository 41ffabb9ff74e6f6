/* What a profiler could break. Each scenario fails by itself if it notices the agent. */
#include "tests/system/programs/subject.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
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

static void *do_nothing(void *unused)
{
    return unused;
}

/* The lowest free descriptor is the program's, also while its threads start. */
SCENARIO(lowest_descriptor)
{
    for (long i = 0; i < 3000; i++) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
        subject_spin(i * 7919 % 100000);
        REQUIRE(dup(STDOUT_FILENO) == 3 && close(3) == 0);
        REQUIRE(pthread_join(thread, NULL) == 0);
    }
}

/* The plugin's constructor waits for a thread that throws. */
SCENARIO(throw_while_loading)
{
    REQUIRE(setenv("THROW_WHILE_LOADING", "1", 1) == 0);
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    plugin_function *throw_many =
        plugin == NULL ? NULL : (plugin_function *)dlsym(plugin, "throw_many");
    REQUIRE(throw_many != NULL && dlopen("absent.so", RTLD_NOW) == NULL);
    REQUIRE(throw_many(1) == 1 && dlerror() != NULL);
}
