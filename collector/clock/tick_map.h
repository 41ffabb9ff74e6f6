/* Turns ticks into time. The map is a chain of straight pieces, and a correction only ever adds
 * pieces from the present on, so a tick that has been given a time keeps it. Small errors are
 * slewed away, which keeps spans nested. A step of the wall clock moves only the offset, which
 * durations do not see. No I/O. */
#ifndef COLLECTOR_CLOCK_TICK_MAP_H
#define COLLECTOR_CLOCK_TICK_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TICK_MAP_PIECES = 256, /* Older ones are forgotten. */
    TICK_SCALE_BITS = 32,
};

/* One moment on three clocks. */
struct tick_sample {
    uint64_t ticks;
    int64_t monotonic_ns;
    int64_t wall_ns;
};

struct tick_piece {
    uint64_t ticks;
    int64_t steady_ns;
    uint64_t scale; /* Nanoseconds a tick, shifted by TICK_SCALE_BITS. */
    int64_t wall_offset_ns;
};

struct tick_map {
    struct tick_piece pieces[TICK_MAP_PIECES];
    size_t count;
    struct tick_sample corrected; /* At the last correction; the rate is measured from there. */
};

/* The two samples are some milliseconds apart. */
void tick_map_start(struct tick_map *map, struct tick_sample earlier, struct tick_sample now);

/* Compares the map with the real clocks, and returns whether it had to be corrected. */
bool tick_map_observe(struct tick_map *map, struct tick_sample now);

/* The first piece also serves for ticks before it. */
static inline const struct tick_piece *tick_map_piece(const struct tick_map *map, uint64_t ticks)
{
    const struct tick_piece *piece = &map->pieces[map->count - 1];
    while (ticks < piece->ticks && piece != map->pieces) {
        piece--;
    }
    return piece;
}

/* Unsigned, so that ticks from a damaged pool wrap instead of overflowing. */
static inline uint64_t tick_piece_steady_ns(const struct tick_piece *piece, uint64_t ticks)
{
    __int128 scaled = (__int128)(int64_t)(ticks - piece->ticks) * (int64_t)piece->scale;
    return (uint64_t)piece->steady_ns + (uint64_t)(scaled >> TICK_SCALE_BITS);
}

static inline int64_t tick_map_wall_ns(const struct tick_map *map, uint64_t ticks)
{
    const struct tick_piece *piece = tick_map_piece(map, ticks);
    return (int64_t)(tick_piece_steady_ns(piece, ticks) + (uint64_t)piece->wall_offset_ns);
}

/* Never negative: the counters of two CPUs may differ by a few ticks. */
static inline int64_t tick_map_duration_ns(const struct tick_map *map, uint64_t start, uint64_t end)
{
    int64_t ns = (int64_t)(tick_piece_steady_ns(tick_map_piece(map, end), end) -
                           tick_piece_steady_ns(tick_map_piece(map, start), start));
    return ns < 0 ? 0 : ns;
}

#endif
