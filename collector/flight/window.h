/* A snapshot's stretch of wall time, and which events it takes. */
#ifndef COLLECTOR_FLIGHT_WINDOW_H
#define COLLECTOR_FLIGHT_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

/* It includes `from_ns` and excludes `to_ns`. */
struct window {
    int64_t from_ns;
    int64_t to_ns;
};

/* Stops at either end of time, since orders and `emit` may bring any number. */
static inline int64_t window_shift_ns(int64_t time_ns, int64_t by_ns)
{
    int64_t sum_ns;
    if (__builtin_add_overflow(time_ns, by_ns, &sum_ns)) {
        return by_ns < 0 ? INT64_MIN : INT64_MAX;
    }
    return sum_ns;
}

/* The last nanosecond that an event takes up. */
static inline int64_t window_last_ns(int64_t time_ns, int64_t dur_ns)
{
    return dur_ns > 0 ? window_shift_ns(time_ns, dur_ns - 1) : time_ns;
}

static inline bool window_overlaps(struct window window, int64_t first_ns, int64_t last_ns)
{
    return first_ns < window.to_ns && last_ns >= window.from_ns;
}

#endif
