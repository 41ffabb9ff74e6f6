#include "collector/clock/tick_map.h"

#include "common/base/clock.h"

#include <stdlib.h>
#include <string.h>

#define TOLERATED_NS (20 * NS_PER_US)
#define SLEWED_NS_MAX (500 * NS_PER_US)
#define SLEW_NS NS_PER_SECOND

static uint64_t scale_of(int64_t ns, uint64_t ticks)
{
    return (uint64_t)(((unsigned __int128)ns << TICK_SCALE_BITS) / (ticks == 0 ? 1 : ticks));
}

static void add_piece(struct tick_map *map, uint64_t ticks, uint64_t scale, int64_t step_ns)
{
    const struct tick_piece *last = &map->pieces[map->count - 1];
    struct tick_piece piece = {ticks, (int64_t)tick_piece_steady_ns(last, ticks), scale,
                               last->wall_offset_ns + step_ns};
    if (map->count == TICK_MAP_PIECES) {
        map->count--;
        memmove(map->pieces, map->pieces + 1, map->count * sizeof piece);
    }
    map->pieces[map->count++] = piece;
}

static void restart(struct tick_map *map, struct tick_sample now, uint64_t scale)
{
    map->pieces[0] = (struct tick_piece){now.ticks, 0, scale, now.wall_ns};
    map->count = 1;
    map->corrected = now;
}

void tick_map_start(struct tick_map *map, struct tick_sample earlier, struct tick_sample now)
{
    restart(map, now, scale_of(now.monotonic_ns - earlier.monotonic_ns, now.ticks - earlier.ticks));
}

/* The rate since the last correction, unless that was too recent to tell, or a suspend has stopped
 * one clock and not the other. */
static uint64_t measure_scale(const struct tick_map *map, struct tick_sample now)
{
    uint64_t current = map->pieces[map->count - 1].scale;
    int64_t elapsed_ns = now.monotonic_ns - map->corrected.monotonic_ns;
    if (elapsed_ns < 100 * NS_PER_MS) {
        return current;
    }
    uint64_t measured = scale_of(elapsed_ns, now.ticks - map->corrected.ticks);
    return llabs((long long)(measured - current)) < (long long)current / 8 ? measured : current;
}

bool tick_map_observe(struct tick_map *map, struct tick_sample now)
{
    const struct tick_piece *last = &map->pieces[map->count - 1];
    if (now.ticks < map->corrected.ticks) {
        /* The counter was reset, as by a suspend. */
        restart(map, now, last->scale);
        return true;
    }
    int64_t error_ns = now.wall_ns - tick_map_wall_ns(map, now.ticks);
    bool is_slewing = now.ticks < last->ticks;
    if (is_slewing || llabs(error_ns) <= TOLERATED_NS) {
        return false;
    }
    uint64_t scale = measure_scale(map, now);
    if (llabs(error_ns) > SLEWED_NS_MAX) {
        add_piece(map, now.ticks, scale, error_ns);
    } else {
        uint64_t slew_ticks = scale_of(SLEW_NS, scale);
        add_piece(map, now.ticks, scale_of(SLEW_NS + error_ns, slew_ticks), 0);
        add_piece(map, now.ticks + slew_ticks, scale, 0);
    }
    map->corrected = now;
    return true;
}
