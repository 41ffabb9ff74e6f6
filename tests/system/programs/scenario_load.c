/* Many events, many threads, many names. */
#include "tests/system/programs/scenario.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum {
    BURST = 1000
};

static long per_thread;
static long pause_us;
static long steps;
static pthread_barrier_t barrier;

static void write_paced(long first, long count)
{
    for (long done = 0; done < count; done += BURST) {
        scenario_write(first + done, count - done < BURST ? count - done : BURST);
        if (pause_us > 0) {
            usleep((useconds_t)pause_us);
        }
    }
}

static void *write_share(void *number)
{
    long first = *(long *)number * per_thread;
    if (steps == 0) {
        write_paced(first, per_thread);
    }
    for (long step = 0; step < steps; step++) {
        if (first == 0) {
            scenario_pause();
        }
        pthread_barrier_wait(&barrier);
        write_paced(first + step * (per_thread / steps), per_thread / steps);
    }
    return NULL;
}

/* THREADS, EVENTS on each, MICROSECONDS to pause after each thousand, and in how many STEPS, each
 * of which waits for a line of input. */
SCENARIO(numbered)
{
    per_thread = numbers[1];
    pause_us = numbers[2];
    steps = numbers[3];
    REQUIRE(pthread_barrier_init(&barrier, NULL, (unsigned)numbers[0]) == 0);
    scenario_threads(numbers[0], write_share);
}

/* EVENTS for each line of input, and once at the start. */
SCENARIO(on_demand)
{
    long written = 0;
    do {
        scenario_write(written, numbers[0]);
        written += numbers[0];
    } while (scenario_pause());
}

/* EVENTS, each with a long attribute, so that few fill many pages. Then it pauses. */
SCENARIO(bulky)
{
    static char padding[3900];
    memset(padding, 'x', sizeof padding - 1);
    for (long n = 0; n < numbers[0]; n++) {
        TAILRACE_MARK_ATTRS("test", "numbered", tailrace_int("n", n), tailrace_str("pad", padding));
    }
    scenario_pause();
}

static long next_number;

static void *write_one(void *unused __attribute__((unused)))
{
    scenario_write(next_number++, 1);
    return NULL;
}

/* THREADS, one after another, for each line of input and once at the start. */
SCENARIO(short_threads)
{
    do {
        for (long i = 0; i < numbers[0]; i++) {
            scenario_threads(1, write_one);
        }
    } while (scenario_pause());
}

static void *park(void *number)
{
    long first = *(long *)number * 2;
    TAILRACE_SCOPE("test", "parked");
    scenario_write(first, 1);
    if (pthread_barrier_wait(&barrier) != 0) {
        /* One thread works on while all the others hold their pages. */
        for (long done = 0; done < per_thread; done += BURST) {
            scenario_write(next_number + done, BURST);
            usleep(2000);
        }
    }
    pthread_barrier_wait(&barrier);
    scenario_write(first + 1, 1);
    return NULL;
}

/* THREADS that write two events each, and EVENTS more while they are all parked. */
SCENARIO(parked)
{
    next_number = 2 * numbers[0];
    per_thread = numbers[1];
    REQUIRE(pthread_barrier_init(&barrier, NULL, (unsigned)numbers[0]) == 0);
    scenario_threads(numbers[0], park);
}

/* NAMES, all different, a tenth for each line of input. */
SCENARIO(names)
{
    for (long n = 0; n < numbers[0]; n++) {
        char name[32];
        (void)snprintf(name, sizeof name, "name-%ld", n);
        tailrace_mark("test", name);
        if ((n + 1) % (numbers[0] / 10) == 0) {
            scenario_pause();
        }
    }
}

/* Spans until it is killed. The file of descriptor FD holds how many have ended. */
SCENARIO(until_killed)
{
    _Atomic long *ended =
        mmap(NULL, sizeof *ended, PROT_READ | PROT_WRITE, MAP_SHARED, (int)numbers[0], 0);
    REQUIRE(ended != MAP_FAILED);
    for (long n = 0;; n++) {
        {
            TAILRACE_SCOPE("test", "numbered");
            tailrace_attr_int("n", n);
        }
        atomic_store(ended, n + 1);
    }
}

/* A burst of EVENTS every MICROSECONDS until it is killed. The file of descriptor FD holds how many
 * it has begun, and then how many it has finished. */
SCENARIO(steady)
{
    _Atomic long *counts =
        mmap(NULL, 2 * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, (int)numbers[2], 0);
    REQUIRE(counts != MAP_FAILED);
    for (long n = 0;; n++) {
        atomic_store(&counts[0], n + 1);
        scenario_write(n, 1);
        atomic_store(&counts[1], n + 1);
        if ((n + 1) % numbers[0] == 0) {
            usleep((useconds_t)numbers[1]);
        }
    }
}
