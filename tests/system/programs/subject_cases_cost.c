/* What the benchmarks time. Each prints the median of its turns, which passes over a busy machine's
 * outliers but not over a sampler, since a turn holds many samples. */
#include "tests/system/programs/subject.h"

enum {
    TURNS = 9,
    CALLS = 2000000,
};

static int compare(const void *left, const void *right)
{
    return (*(const long *)left > *(const long *)right) -
           (*(const long *)left < *(const long *)right);
}

static void time_turns(void (*turn)(long), long amount, long calls)
{
    long times_ns[TURNS];
    for (int i = 0; i < TURNS; i++) {
        long start_ns = subject_wall_ns();
        turn(amount);
        times_ns[i] = subject_wall_ns() - start_ns;
    }
    qsort(times_ns, TURNS, sizeof *times_ns, compare);
    subject_report("ps", times_ns[TURNS / 2] * 1000 / calls);
}

NAMED static void descend(long depth)
{
    if (depth > 0) {
        descend(depth - 1);
    } else {
        subject_spin(30000000);
    }
    subject_keep(&depth);
}

/* The depth of the stack. */
SCENARIO(time_work)
{
    time_turns(descend, numbers[0], 1);
}

static void lock_many(long count)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (long i = 0; i < count; i++) {
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
    }
}

static void *do_nothing(void *unused)
{
    return unused;
}

/* 1 to start a thread first, after which the C library's locks are atomic. */
SCENARIO(time_lock)
{
    if (numbers[0] == 1) {
        scenario_threads(1, do_nothing);
    }
    time_turns(lock_many, CALLS, CALLS);
}

static void allocate_many(long count)
{
    for (long i = 0; i < count; i++) {
        void *block = malloc(16);
        subject_keep(block);
        free(block);
    }
}

SCENARIO(time_malloc)
{
    time_turns(allocate_many, CALLS, CALLS);
}

static void read_many(long count)
{
    for (long i = 0; i < count; i++) {
        REQUIRE(read(-1, NULL, 0) < 0);
    }
}

SCENARIO(time_call)
{
    time_turns(read_many, CALLS / 20, CALLS / 20);
}

static void start_many(long count)
{
    for (long i = 0; i < count; i++) {
        scenario_threads(1, do_nothing);
    }
}

SCENARIO(time_thread)
{
    time_turns(start_many, 200, 200);
}
