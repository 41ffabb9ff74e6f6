#include "server/ingest/lag_gauge.h"

/* Times and lengths are any that a sender claims. */
static int64_t add_clamped(int64_t a, int64_t b)
{
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum)) {
        return b > 0 ? INT64_MAX : INT64_MIN;
    }
    return sum;
}

/* False if a snapshot brought all its events. */
static bool find_last_end(const struct batch *batch, int64_t *last_ns)
{
    bool is_streamed = false;
    *last_ns = 0;
    for (uint32_t row = 0; row < batch->count; row++) {
        const Tailrace__Dictionary__Type *type =
            batch->dictionary->types[batch->columns[BATCH_TYPE][row]];
        if (!type->flight) {
            int64_t dur_ns = type->has_dur ? (int64_t)batch->columns[BATCH_DUR][row] : 0;
            int64_t end_ns = add_clamped((int64_t)batch->columns[BATCH_TIME][row], dur_ns);
            *last_ns = MAX(*last_ns, end_ns);
            is_streamed = true;
        }
    }
    return is_streamed;
}

static int64_t host_time(int64_t wall_ns, struct clock_offset clock)
{
    return add_clamped(wall_ns, clock.is_known ? clock.ns : 0);
}

void lag_gauge_note_frame(struct lag_gauge *gauge, const struct batch *batch, int64_t wall_ns,
                          struct clock_offset clock)
{
    gauge->is_quiet = false;
    int64_t last_ns = 0;
    if (!find_last_end(batch, &last_ns)) {
        return;
    }
    /* One in the future is from a wrong time, or a clock that has since been set back. It would
     * hide all lag until then. */
    if (gauge->floor_ns > host_time(wall_ns, clock)) {
        gauge->floor_ns = 0;
    }
    gauge->is_known = true;
    gauge->arrived_ns = wall_ns;
    gauge->made_ns = MAX(gauge->floor_ns, last_ns);
    gauge->clock = clock;
    if (last_ns <= host_time(wall_ns, clock)) {
        gauge->floor_ns = gauge->made_ns;
    }
}

void lag_gauge_note_reading(struct lag_gauge *gauge, int64_t host_ns, struct clock_offset clock,
                            bool is_busy)
{
    if (!gauge->clock.is_known) {
        gauge->clock = clock;
    }
    /* A reading overtakes a backlog, so only two with no frame between show that there is none. */
    if (gauge->is_quiet && !is_busy) {
        gauge->floor_ns = MAX(host_ns, 0);
        gauge->made_ns = INT64_MAX; /* It has caught up, so there is no lag. */
    }
    gauge->is_quiet = !is_busy;
}

bool lag_gauge_read(const struct lag_gauge *gauge, int64_t *lag_ns)
{
    int64_t arrived_ns = host_time(gauge->arrived_ns, gauge->clock);
    *lag_ns = arrived_ns > gauge->made_ns ? arrived_ns - gauge->made_ns : 0;
    return gauge->is_known;
}
