#include "server/ingest/clock_gauge.h"

#include "common/base/clock.h"

#include <glib.h>
#include <math.h>

#define PROBE_EVERY_NS (10 * NS_PER_SECOND)

enum {
    DRIFT_DIVISOR = 10000 /* Two clocks are taken to part by at most 100 parts in a million. */
};

bool clock_gauge_is_due(const struct clock_gauge *gauge, int64_t now_ns)
{
    return gauge->probe_id == 0 ||
           (!gauge->is_waiting && now_ns - gauge->probed_ns >= PROBE_EVERY_NS);
}

uint64_t clock_gauge_probe(struct clock_gauge *gauge, int64_t now_ns, int64_t wall_ns)
{
    gauge->is_waiting = true;
    gauge->probed_ns = now_ns;
    gauge->probed_wall_ns = wall_ns;
    return ++gauge->probe_id;
}

/* A reading that waited behind frames is vague. It replaces a sharper one only if that has aged,
 * or if the two disagree, as when a clock has been set. */
static bool is_better(struct clock_offset fresh, struct clock_offset old, int64_t age_ns)
{
    int64_t old_error_ns = old.error_ns + age_ns / DRIFT_DIVISOR;
    return !old.is_known || fresh.error_ns <= old_error_ns ||
           fabs((double)fresh.ns - (double)old.ns) > (double)(fresh.error_ns + old_error_ns);
}

bool clock_gauge_read(struct clock_gauge *gauge, const Tailrace__ClockReading *reading,
                      int64_t now_ns)
{
    if (!gauge->is_waiting || reading->probe != gauge->probe_id || reading->wall_ns <= 0) {
        return false;
    }
    int64_t round_trip_ns = now_ns - gauge->probed_ns;
    int64_t one_way_ns =
        (round_trip_ns - (int64_t)MIN(reading->held_ns, (uint64_t)round_trip_ns)) / 2;
    struct clock_offset fresh = {.is_known = true,
                                 .ns = reading->wall_ns - (gauge->probed_wall_ns + one_way_ns),
                                 .error_ns = one_way_ns};
    if (is_better(fresh, gauge->offset, now_ns - gauge->measured_ns)) {
        gauge->offset = fresh;
        gauge->measured_ns = now_ns;
    }
    gauge->is_waiting = false;
    return true;
}
