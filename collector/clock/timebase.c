#include "collector/clock/timebase.h"

#include "collector/state_file.h"
#include "common/base/clock.h"
#include "proto/message.h"
#include "proto/state.pb-c.h"

/* Not synced: a power cut ends the boot that it belongs to. */
static const struct state_file file = {"clock", RECORD_CLOCK, &tailrace__clock__descriptor,
                                       FILE_ATOMIC};

enum {
    CALIBRATION_US = 20000,
    READINGS = 5,
};

struct timebase {
    int state_fd;
    char *boot_id;
    struct tick_map maps[POOL_CLOCKS];
    bool is_saved;
};

/* The tightest of a few readings, since any one may be interrupted. */
static struct tick_sample read_clocks(enum pool_clock clock)
{
    struct tick_sample best = {0};
    int64_t best_width_ns = INT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        int64_t before_ns = clock_steady_ns();
        uint64_t ticks = pool_ticks(clock);
        int64_t wall_ns = clock_wall_ns();
        int64_t width_ns = clock_steady_ns() - before_ns;
        if (width_ns < best_width_ns) {
            int64_t monotonic_ns = clock == POOL_CLOCK_MONOTONIC ? (int64_t)ticks : before_ns;
            best = (struct tick_sample){ticks, monotonic_ns, wall_ns};
            best_width_ns = width_ns;
        }
    }
    return best;
}

static void calibrate(struct timebase *timebase)
{
    struct tick_sample earlier[POOL_CLOCKS];
    for (int clock = 0; clock < POOL_CLOCKS; clock++) {
        earlier[clock] = read_clocks(clock);
    }
    g_usleep(CALIBRATION_US);
    for (int clock = 0; clock < POOL_CLOCKS; clock++) {
        tick_map_start(&timebase->maps[clock], earlier[clock], read_clocks(clock));
    }
}

static bool restore_map(struct tick_map *map, const Tailrace__Clock__Map *saved)
{
    if (saved->n_pieces == 0 || saved->n_pieces > TICK_MAP_PIECES) {
        return false;
    }
    map->count = saved->n_pieces;
    for (size_t i = 0; i < map->count; i++) {
        const Tailrace__Clock__Piece *piece = saved->pieces[i];
        map->pieces[i] = (struct tick_piece){piece->ticks, piece->steady_ns, piece->scale,
                                             piece->wall_offset_ns};
    }
    map->corrected = (struct tick_sample){saved->sample_ticks, saved->sample_monotonic_ns, 0};
    return true;
}

/* The file only spares a jump of microseconds, so one that cannot be used is just replaced. */
static bool restore(struct timebase *timebase)
{
    void *message;
    struct error ignored;
    (void)state_file_load(timebase->state_fd, &file, &message, &ignored);
    Tailrace__Clock *saved = message;
    bool is_usable = saved != NULL && saved->n_maps == POOL_CLOCKS &&
                     g_strcmp0(saved->boot_id, timebase->boot_id) == 0;
    for (int clock = 0; is_usable && clock < POOL_CLOCKS; clock++) {
        is_usable = restore_map(&timebase->maps[clock], saved->maps[clock]);
    }
    tailrace__clock__free_unpacked(saved, NULL);
    return is_usable;
}

struct timebase *timebase_open(int state_fd)
{
    struct timebase *timebase = g_new0(struct timebase, 1);
    timebase->state_fd = state_fd;
    timebase->is_saved =
        g_file_get_contents("/proc/sys/kernel/random/boot_id", &timebase->boot_id, NULL, NULL) &&
        restore(timebase);
    if (!timebase->is_saved) {
        calibrate(timebase);
    }
    return timebase;
}

void timebase_free(struct timebase *timebase)
{
    if (timebase != NULL) {
        g_free(timebase->boot_id);
        g_free(timebase);
    }
}

void timebase_observe(struct timebase *timebase)
{
    for (int clock = 0; clock < POOL_CLOCKS; clock++) {
        if (tick_map_observe(&timebase->maps[clock], read_clocks(clock))) {
            timebase->is_saved = false;
        }
    }
}

static Tailrace__Clock__Map *describe_map(const struct tick_map *map, struct arena *arena)
{
    Tailrace__Clock__Map *saved = arena_alloc(arena, sizeof *saved);
    tailrace__clock__map__init(saved);
    MESSAGE_SET(saved, sample_ticks, map->corrected.ticks);
    MESSAGE_SET(saved, sample_monotonic_ns, map->corrected.monotonic_ns);
    saved->n_pieces = map->count;
    saved->pieces = arena_alloc(arena, map->count * sizeof *saved->pieces);
    for (size_t i = 0; i < map->count; i++) {
        Tailrace__Clock__Piece *piece = arena_alloc(arena, sizeof *piece);
        tailrace__clock__piece__init(piece);
        MESSAGE_SET(piece, ticks, map->pieces[i].ticks);
        MESSAGE_SET(piece, steady_ns, map->pieces[i].steady_ns);
        MESSAGE_SET(piece, scale, map->pieces[i].scale);
        MESSAGE_SET(piece, wall_offset_ns, map->pieces[i].wall_offset_ns);
        saved->pieces[i] = piece;
    }
    return saved;
}

bool timebase_save(struct timebase *timebase, struct error *err)
{
    if (timebase->is_saved) {
        return true;
    }
    struct arena *arena = arena_new(SIZE_MAX);
    Tailrace__Clock__Map *maps[POOL_CLOCKS];
    for (int clock = 0; clock < POOL_CLOCKS; clock++) {
        maps[clock] = describe_map(&timebase->maps[clock], arena);
    }
    Tailrace__Clock saved = TAILRACE__CLOCK__INIT;
    saved.boot_id = timebase->boot_id;
    saved.n_maps = POOL_CLOCKS;
    saved.maps = maps;
    timebase->is_saved = state_file_save(timebase->state_fd, &file, &saved.base, err);
    arena_free(arena);
    return timebase->is_saved;
}

struct pool_time timebase_pool_time(const struct timebase *timebase,
                                    const struct pool_identity *identity)
{
    const struct tick_map *map = &timebase->maps[identity->clock];
    bool is_other_boot = timebase->boot_id != NULL && identity->boot_id[0] != '\0' &&
                         strcmp(identity->boot_id, timebase->boot_id) != 0;
    return (struct pool_time){
        .map = map,
        .anchor_ticks = identity->anchor_ticks,
        .mapped_from_ticks = is_other_boot ? UINT64_MAX : map->pieces[0].ticks,
        .anchor_error_ns = (int64_t)((uint64_t)identity->anchor_wall_ns -
                                     (uint64_t)tick_map_wall_ns(map, identity->anchor_ticks)),
    };
}

int64_t pool_time_bend_ns(const struct pool_time *time, uint64_t ticks)
{
    if (ticks <= time->anchor_ticks || time->mapped_from_ticks == UINT64_MAX) {
        return time->anchor_error_ns;
    }
    /* All of the error at the anchor, and none where the map starts. */
    return (int64_t)((__int128)time->anchor_error_ns * (time->mapped_from_ticks - ticks) /
                     (time->mapped_from_ticks - time->anchor_ticks));
}
