/* The loops that record.c times. Each tracer has its own set. */
#ifndef TESTS_BENCH_RECORD_H
#define TESTS_BENCH_RECORD_H

struct workload {
    const char *name; /* NULL ends the list. */
    void (*run)(long events);
};

extern const struct workload workloads[];

/* Keeps the compiler from merging a loop's rounds. */
#define BARRIER() __asm__ volatile("" ::: "memory")

#endif
