#include "tests/bench/record.h"

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/bench/lttng_events.h"

static void two_integers(long events)
{
    for (long i = 0; i < events; i++) {
        lttng_ust_tracepoint(bench, two, (int)i, (int)i * 3);
    }
}

static void disabled(long events)
{
    for (long i = 0; i < events; i++) {
        lttng_ust_tracepoint(bench, off);
        BARRIER();
    }
}

const struct workload workloads[] = {
    {"two_integers", two_integers},
    {"disabled", disabled},
    {NULL, NULL},
};
