#include "clients/agent/storm.h"

#include "clients/agent/agent.h"
#include "clients/sdk/mix.h"

#define SAMPLE_NS NS_PER_MS

enum {
    BURST_SAMPLES = 4096,
    SAMPLES_PER_LEVEL = 256,
    LEVEL_MAX = 24,
};

/* Zeroed by fork. */
static struct storm {
    _Alignas(64) _Atomic int64_t paid_until_ns; /* Each sample adds SAMPLE_NS. */
    _Atomic uint64_t light_weight;              /* The sum of all that were left to chance. */
} * storms;

bool storm_start(void)
{
    storms = agent_process_memory(POOL_PROFILERS * sizeof *storms);
    return storms != NULL;
}

unsigned storm_level(enum pool_profiler profiler)
{
    int64_t ahead_ns =
        atomic_load(&storms[profiler].paid_until_ns) - agent_clock_ns(CLOCK_MONOTONIC_COARSE);
    int64_t excess = ahead_ns / SAMPLE_NS - BURST_SAMPLES;
    int64_t level = excess < 0 ? 0 : 1 + excess / SAMPLES_PER_LEVEL;
    return level < LEVEL_MAX ? level : LEVEL_MAX;
}

void storm_count_sample(enum pool_profiler profiler)
{
    int64_t now_ns = agent_clock_ns(CLOCK_MONOTONIC_COARSE);
    int64_t latest_ns = now_ns + (BURST_SAMPLES + LEVEL_MAX * SAMPLES_PER_LEVEL) * SAMPLE_NS;
    int64_t paid_until_ns = atomic_load(&storms[profiler].paid_until_ns);
    if (paid_until_ns < now_ns) {
        atomic_store(&storms[profiler].paid_until_ns, now_ns + SAMPLE_NS);
    } else if (paid_until_ns < latest_ns) {
        atomic_fetch_add(&storms[profiler].paid_until_ns, SAMPLE_NS);
    }
}

/* The weights lie end to end on a line, which is cut into stretches of `stride`. Each stretch has
 * one point, at a random place, and a weight is taken once for each point that it covers. So the
 * total is nearly exact, and no pattern in the program can fall into step with the points. */
static int64_t count_points(uint64_t from, uint64_t length, uint64_t stride)
{
    int64_t points = 0;
    for (uint64_t stretch = from / stride; stretch <= (from + length) / stride; stretch++) {
        uint64_t point =
            stretch * stride + mix(mix(stretch + stride) + (uint64_t)agent.pid) % stride;
        points += point >= from && point < from + length;
    }
    return points;
}

bool storm_admit(struct weight *weight, int64_t unit)
{
    unsigned level = storm_level(weight->profiler);
    int64_t stride = unit << level;
    if (level > 0 && weight->value < stride) {
        uint64_t from = atomic_fetch_add(&storms[weight->profiler].light_weight, weight->value);
        weight->value = stride * count_points(from, weight->value, stride);
        weight->is_thinned = true;
    }
    if (weight->value <= 0) {
        return false;
    }
    storm_count_sample(weight->profiler);
    return true;
}
