/* The host's tick maps: read from the real clocks, and kept in the state directory. */
#ifndef COLLECTOR_CLOCK_TIMEBASE_H
#define COLLECTOR_CLOCK_TIMEBASE_H

#include "collector/clock/tick_map.h"
#include "common/base/error.h"
#include "proto/pool.h"

struct timebase;

/* `state_fd` is borrowed. Without a sound map from this boot, it takes 20 ms to measure one. */
struct timebase *timebase_open(int state_fd);
void timebase_free(struct timebase *timebase);

void timebase_observe(struct timebase *timebase);
/* Call before storing times that came from the maps. Writes only if they have changed. */
bool timebase_save(struct timebase *timebase, struct error *err);

/* The time of one pool's ticks. The map cannot know the clock's past, so for ticks before its start
 * it is bent to pass through the pool's anchor. */
struct pool_time {
    const struct tick_map *map;
    uint64_t anchor_ticks;
    uint64_t mapped_from_ticks; /* UINT64_MAX for a pool from another boot. */
    int64_t anchor_error_ns;
};

/* Holds until the next timebase_observe(). */
struct pool_time timebase_pool_time(const struct timebase *timebase,
                                    const struct pool_identity *identity);

int64_t pool_time_bend_ns(const struct pool_time *time, uint64_t ticks);

static inline int64_t pool_time_wall_ns(const struct pool_time *time, uint64_t ticks)
{
    uint64_t wall_ns = (uint64_t)tick_map_wall_ns(time->map, ticks);
    if (ticks < time->mapped_from_ticks) {
        wall_ns += (uint64_t)pool_time_bend_ns(time, ticks);
    }
    return (int64_t)wall_ns;
}

#endif
