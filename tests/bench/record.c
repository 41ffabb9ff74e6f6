/* `bench_X WORKLOAD BURSTS EVENTS PAUSE_US THREADS` runs bursts of events on each thread, and
 * prints each burst's nanoseconds an event. The pause lets the tracer's reader catch up. */
#include "tests/bench/record.h"

#include "common/base/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    THREADS_MAX = 64
};

struct job {
    const struct workload *workload;
    long bursts;
    long events;
    long pause_us;
    pthread_barrier_t together;
};

static void *run_bursts(void *argument)
{
    struct job *job = argument;
    for (long burst = 0; burst < job->bursts; burst++) {
        pthread_barrier_wait(&job->together);
        int64_t start_ns = clock_steady_ns();
        job->workload->run(job->events);
        printf("%f\n", (double)(clock_steady_ns() - start_ns) / (double)job->events);
        usleep((useconds_t)job->pause_us);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    struct job job = {.workload = workloads};
    while (argc == 6 && job.workload->name != NULL && strcmp(job.workload->name, argv[1]) != 0) {
        job.workload++;
    }
    long thread_count = argc == 6 ? strtol(argv[5], NULL, 10) : 0;
    if (job.workload->name == NULL || thread_count < 1 || thread_count > THREADS_MAX) {
        (void)fprintf(stderr, "usage: %s WORKLOAD BURSTS EVENTS PAUSE_US THREADS\n", argv[0]);
        return 2;
    }
    job.bursts = strtol(argv[2], NULL, 10);
    job.events = strtol(argv[3], NULL, 10);
    job.pause_us = strtol(argv[4], NULL, 10);
    pthread_barrier_init(&job.together, NULL, (unsigned)thread_count);
    pthread_t threads[THREADS_MAX];
    for (long i = 0; i < thread_count; i++) {
        if (pthread_create(&threads[i], NULL, run_bursts, &job) != 0) {
            return 1;
        }
    }
    for (long i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
    }
    return 0;
}
