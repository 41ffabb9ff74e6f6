#include "tests/bench/record.h"

#include "proto/pool.h"

#include <tailrace.h>

enum {
    RING_WORDS = 1 << 17
};

/* The least that any tracer does: read the clock and write 16 bytes to a ring. */
static void floor_of_all(long events)
{
    static _Thread_local uint64_t words[RING_WORDS];
    volatile uint64_t *ring = words;
    for (long i = 0; i < events; i++) {
        ring[(2 * i) % RING_WORDS] = (uint64_t)i;
        ring[(2 * i + 1) % RING_WORDS] = pool_counter_ticks();
    }
}

static void mark(long events)
{
    for (long i = 0; i < events; i++) {
        TAILRACE_MARK("bench", "mark");
    }
}

static void span(long events)
{
    for (long i = 0; i < events; i++) {
        TAILRACE_SCOPE("bench", "span");
        BARRIER();
    }
}

static void two_integers(long events)
{
    for (long i = 0; i < events; i++) {
        TAILRACE_MARK_ATTRS("bench", "two", tailrace_int("first", i),
                            tailrace_int("second", i * 3));
    }
}

static void span_with_attr(long events)
{
    for (long i = 0; i < events; i++) {
        TAILRACE_SCOPE("bench", "span with attr");
        tailrace_attr_int("rows", i);
    }
}

static void named_span(long events)
{
    for (long i = 0; i < events; i++) {
        tailrace_begin("bench", "named at run time");
        tailrace_end();
    }
}

static void disabled_mark(long events)
{
    for (long i = 0; i < events; i++) {
        TAILRACE_MARK("off", "mark");
        BARRIER();
    }
}

static void disabled_span(long events)
{
    for (long i = 0; i < events; i++) {
        TAILRACE_SCOPE("off", "span");
        BARRIER();
    }
}

const struct workload workloads[] = {
    {"floor", floor_of_all},
    {"mark", mark},
    {"span", span},
    {"two_integers", two_integers},
    {"span_with_attr", span_with_attr},
    {"named_span", named_span},
    {"disabled_mark", disabled_mark},
    {"disabled_span", disabled_span},
    {NULL, NULL},
};
