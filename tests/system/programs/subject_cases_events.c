/* Waits, allocations and throws, in known numbers and places. */
#include "tests/system/programs/subject.h"

#include <errno.h>
#include <malloc.h>
#include <semaphore.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t is_held;
static sem_t is_done;
static long rounds;
static _Atomic long waited_ns;

NAMED static void wait_for_mutex(void)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

NAMED static void wait_for_rwlock(void)
{
    pthread_rwlock_rdlock(&rwlock);
    pthread_rwlock_unlock(&rwlock);
}

NAMED static void give_up_on_mutex(long after_ns)
{
    ldiv_t seconds = ldiv(subject_wall_ns() + after_ns, 1000 * NS_PER_MS);
    struct timespec deadline = {.tv_sec = seconds.quot, .tv_nsec = seconds.rem};
    REQUIRE(pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT);
}

static bool is_mutex_awaited(void)
{
    return __atomic_load_n(&mutex.__data.__lock, __ATOMIC_RELAXED) == 2;
}

static bool is_rwlock_awaited(void)
{
    return __atomic_load_n(&rwlock.__data.__readers, __ATOMIC_RELAXED) >> 3 != 0;
}

/* The 20 ms count from when the other thread waits, however late that is on a busy machine. */
static void hold(bool (*is_awaited)(void))
{
    sem_post(&is_held);
    while (!is_awaited()) {
        sched_yield();
    }
    subject_sleep_ms(20);
}

static void *hold_or_wait(void *number)
{
    if (*(long *)number == 0) {
        subject_report("holder", gettid());
        for (long i = 0; i < rounds; i++) {
            pthread_mutex_lock(&mutex);
            hold(is_mutex_awaited);
            pthread_mutex_unlock(&mutex);
            sem_wait(&is_done);
        }
        pthread_rwlock_wrlock(&rwlock);
        pthread_mutex_lock(&mutex);
        hold(is_rwlock_awaited);
        pthread_mutex_unlock(&mutex);
        pthread_rwlock_unlock(&rwlock);
        return NULL;
    }
    for (long i = 0; i < rounds; i++) {
        sem_wait(&is_held);
        long start_ns = subject_wall_ns();
        wait_for_mutex();
        waited_ns += subject_wall_ns() - start_ns;
        sem_post(&is_done);
    }
    sem_wait(&is_held);
    give_up_on_mutex(0);
    wait_for_rwlock();
    return NULL;
}

/* How many waits for the mutex. Then one that times out, one for the rwlock, and no more. */
SCENARIO(contend)
{
    rounds = numbers[0];
    REQUIRE(sem_init(&is_held, 0, 0) == 0 && sem_init(&is_done, 0, 0) == 0);
    scenario_threads(2, hold_or_wait);
    for (int i = 0; i < 100000; i++) {
        wait_for_mutex();
        wait_for_rwlock();
    }
    subject_report("waited_ns", waited_ns);
    subject_report("mutex", (long)&mutex);
}

static void *lock_robustly(void *robust)
{
    REQUIRE(pthread_mutex_lock(robust) == 0);
    return NULL;
}

static void init_mutex(pthread_mutex_t *lock, int type, int robustness)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robustness);
    REQUIRE(pthread_mutex_init(lock, &attributes) == 0);
}

/* Each kind answers as it would without the agent, with one thread and then with more. */
SCENARIO(kinds_of_mutex)
{
    for (int round = 0; round < 2; round++) {
        pthread_mutex_t lock;
        init_mutex(&lock, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_STALLED);
        REQUIRE(pthread_mutex_lock(&lock) == 0);
        REQUIRE(pthread_mutex_lock(&lock) == 0);
        init_mutex(&lock, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_STALLED);
        REQUIRE(pthread_mutex_lock(&lock) == 0);
        REQUIRE(pthread_mutex_lock(&lock) == EDEADLK);

        init_mutex(&lock, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST);
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, lock_robustly, &lock) == 0 &&
                pthread_join(thread, NULL) == 0);
        REQUIRE(pthread_mutex_lock(&lock) == EOWNERDEAD && pthread_mutex_unlock(&lock) == 0);
        REQUIRE(pthread_mutex_lock(&lock) == ENOTRECOVERABLE);
        REQUIRE(pthread_mutex_lock(&lock) == ENOTRECOVERABLE);
    }
}

static int channel[2];

NAMED static void stall_in_read(void)
{
    char byte;
    REQUIRE(read(channel[0], &byte, 1) == 1);
}

/* The C library reads for it, by a call that the agent cannot see. */
NAMED static void stall_in_getc(void)
{
    FILE *stream = fdopen(channel[0], "r");
    REQUIRE(stream != NULL && getc(stream) == 'x');
    subject_burn_ms(20);
}

NAMED static void nap(void)
{
    for (int i = 0; i < 20; i++) {
        usleep(100);
    }
}

static void *write_or_stall(void *number)
{
    void (*const stalls[])(void) = {stall_in_read, stall_in_getc};
    for (int i = 0; i < 2; i++) {
        if (*(long *)number == 0) {
            sem_wait(&is_held);
            subject_sleep_ms(200);
            REQUIRE(write(channel[1], "x", 1) == 1);
        } else {
            long start_ns = subject_wall_ns();
            sem_post(&is_held);
            stalls[i]();
            subject_report(i == 0 ? "read_ns" : "getc_ns", subject_wall_ns() - start_ns);
        }
    }
    return NULL;
}

SCENARIO(stall)
{
    REQUIRE(pipe(channel) == 0 && sem_init(&is_held, 0, 0) == 0);
    scenario_threads(2, write_or_stall);
    nap();
}

NAMED static void churn(long bytes)
{
    for (long size = 16; bytes > 0; size = size * 3 % 4093 + 16) {
        void *block = malloc(size);
        subject_keep(block);
        free(block);
        bytes -= size;
    }
}

NAMED static void leak(long bytes)
{
    static void *last;
    for (; bytes > 0; bytes -= 1024) {
        last = malloc(1024);
        subject_keep(last);
    }
}

/* MiB that are allocated and freed, and MiB that are leaked among them. */
SCENARIO(allocate)
{
    for (int i = 0; i < 64; i++) {
        churn((numbers[0] << 20) / 64);
        leak((numbers[1] << 20) / 64);
    }
}

/* A storm of allocations, the calm of that many milliseconds, and a leak of 200 MiB. */
SCENARIO(leak_after_storm)
{
    for (int i = 0; i < 200000; i++) {
        void *block = malloc(1 << 20);
        subject_keep(block);
        free(block);
    }
    subject_sleep_ms(numbers[0]);
    leak(200 << 20);
}

static void *free_each(void *blocks)
{
    for (void **block = blocks; *block != NULL; block++) {
        free(*block);
    }
    return NULL;
}

/* Each function once, with a size that is always sampled: 1 to 8 MiB. All but the last are freed,
 * and by another thread. */
SCENARIO(each_allocator)
{
    static void *kept;
    volatile size_t too_much = SIZE_MAX / 2;
    void *blocks[8] = {calloc(1 << 10, 1 << 10), memalign(64, 2 << 20), aligned_alloc(64, 3 << 20),
                       valloc(4 << 20), pvalloc(5 << 20)};
    REQUIRE(posix_memalign(&blocks[5], 64, 6 << 20) == 0);
    kept = reallocarray(malloc(7 << 20), 8, 1 << 20);
    REQUIRE(realloc(blocks[0], too_much) == NULL && errno == ENOMEM);
    REQUIRE(malloc(too_much) == NULL);
    subject_keep(kept);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, free_each, blocks) == 0 &&
            pthread_join(thread, NULL) == 0);
}

/* KiB. */
SCENARIO(new_many)
{
    subject_call_plugin("new_many", numbers[0]);
}

/* How many. */
SCENARIO(throw_many)
{
    REQUIRE(subject_call_plugin("throw_many", numbers[0]) == numbers[0]);
}

SCENARIO(throw_each_kind)
{
    REQUIRE(subject_call_plugin("throw_each_kind", numbers[0]) == numbers[0]);
}

NAMED static void time_out_at_once(void)
{
    pthread_mutex_timedlock(&mutex, &(struct timespec){.tv_nsec = -1});
    pthread_mutex_timedlock(&mutex, &(struct timespec){.tv_sec = -1});
}

/* How many tiny waits. */
SCENARIO(contention_storm)
{
    pthread_mutex_lock(&mutex);
    long start_ns = subject_wall_ns();
    for (long i = 0; i < numbers[0]; i++) {
        time_out_at_once();
    }
    subject_report("elapsed_ns", subject_wall_ns() - start_ns);
}

/* How many waits, and the least that each lasts, in microseconds. */
SCENARIO(contention_storm_of_length)
{
    pthread_mutex_lock(&mutex);
    long start_ns = subject_wall_ns();
    for (long i = 0; i < numbers[0]; i++) {
        give_up_on_mutex(numbers[1] * 1000);
    }
    subject_report("elapsed_ns", subject_wall_ns() - start_ns);
}
