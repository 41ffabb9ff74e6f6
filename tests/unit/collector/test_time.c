#include "collector/clock/timebase.h"
#include "collector/uplink/backoff.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

#define EPOCH_NS (INT64_C(1800000000) * NS_PER_SECOND)

/* A counter of about 3 GHz, beside clocks that the test moves. */
static struct tick_sample advance(struct tick_sample *now, int64_t ns, double drift)
{
    now->ticks += (uint64_t)((double)ns * 3 * (1 + drift));
    now->monotonic_ns += ns;
    now->wall_ns += ns;
    return *now;
}

static struct tick_sample start(struct tick_map *map)
{
    struct tick_sample now = {UINT64_C(1) << 50, NS_PER_SECOND, EPOCH_NS};
    struct tick_sample earlier = now;
    tick_map_start(map, earlier, advance(&now, 20 * NS_PER_MS, 0));
    return now;
}

TEST(the_map_follows_a_wandering_counter_without_changing_the_past_or_going_back)
{
    static struct tick_map map;
    struct tick_sample now = start(&map);
    struct tick_sample previous = now;
    int64_t previous_ns = tick_map_wall_ns(&map, now.ticks);
    double drift = 30e-6;
    for (int second = 0; second < 20000; second++) {
        drift += g_rand_double_range(unit_random(), -0.2e-6, 0.2e-6);
        advance(&now, NS_PER_SECOND, drift);
        int64_t just_before_ns = tick_map_wall_ns(&map, now.ticks - 3);
        tick_map_observe(&map, now);
        int64_t mapped_ns = tick_map_wall_ns(&map, now.ticks);
        CHECK(llabs(mapped_ns - now.wall_ns) < 100 * NS_PER_US);
        CHECK(mapped_ns >= just_before_ns && mapped_ns - just_before_ns < 10);
        CHECK_INT(tick_map_wall_ns(&map, previous.ticks), previous_ns);
        previous = now;
        previous_ns = mapped_ns;
    }
}

TEST(a_step_of_the_wall_clock_moves_times_and_no_duration)
{
    static struct tick_map map;
    struct tick_sample now = start(&map);
    struct tick_sample before = now;
    advance(&now, NS_PER_SECOND, 0);
    now.wall_ns -= 3600 * NS_PER_SECOND;
    CHECK(tick_map_observe(&map, now));
    CHECK(!tick_map_observe(&map, advance(&now, NS_PER_SECOND, 0)));
    CHECK(llabs(tick_map_wall_ns(&map, now.ticks) - now.wall_ns) < 10);
    CHECK_INT(tick_map_wall_ns(&map, before.ticks), before.wall_ns);
    CHECK(llabs(tick_map_duration_ns(&map, before.ticks, now.ticks) - 2 * NS_PER_SECOND) < 10);
}

TEST(a_year_of_nanosecond_ticks_is_exact)
{
    static struct tick_map map;
    int64_t year_ns = NS_PER_SECOND * 86400 * 365 + 1;
    tick_map_start(&map, (struct tick_sample){0, 0, EPOCH_NS - 77},
                   (struct tick_sample){77, 77, EPOCH_NS});
    CHECK_INT(tick_map_duration_ns(&map, 5, 5 + year_ns), year_ns);
    CHECK_INT(tick_map_wall_ns(&map, 77 + year_ns), EPOCH_NS + year_ns);
}

TEST(a_counter_that_was_reset_starts_the_map_again)
{
    static struct tick_map map;
    struct tick_sample now = start(&map);
    advance(&now, 600 * NS_PER_SECOND, 0);
    now.ticks = 1000;
    CHECK(tick_map_observe(&map, now));
    advance(&now, NS_PER_SECOND, 0);
    CHECK(llabs(tick_map_wall_ns(&map, now.ticks) - now.wall_ns) < 10);
}

TEST(a_tick_has_the_same_time_after_a_restart_and_an_old_pool_keeps_its_anchor)
{
    int state_fd = open(unit_directory(), O_RDONLY | O_DIRECTORY);
    struct pool_identity identity = {.clock = POOL_CLOCK_COUNTER, .anchor_wall_ns = EPOCH_NS};
    identity.anchor_ticks = pool_counter_ticks();
    uint64_t ticks = 0;
    int64_t times_ns[2];
    for (int run = 0; run < 2; run++) {
        struct timebase *timebase = timebase_open(state_fd);
        ticks = run == 0 ? pool_counter_ticks() : ticks;
        timebase_observe(timebase);
        struct pool_time time = timebase_pool_time(timebase, &identity);
        times_ns[run] = pool_time_wall_ns(&time, ticks);
        CHECK_INT(pool_time_wall_ns(&time, identity.anchor_ticks), EPOCH_NS);
        struct error err;
        CHECK(timebase_save(timebase, &err));
        timebase_free(timebase);
    }
    CHECK_INT(times_ns[1], times_ns[0]);
    close(state_fd);
}

TEST(reconnects_back_off_to_a_limit_and_are_spread)
{
    struct backoff early = {0};
    struct backoff late = {0};
    const int64_t ceilings_ms[] = {100, 200, 400, 800, 1600, 3200, 5000, 5000};
    for (size_t i = 0; i < G_N_ELEMENTS(ceilings_ms); i++) {
        CHECK_INT(backoff_next_ns(&early, 0), ceilings_ms[i] * NS_PER_MS / 2);
        CHECK_INT(backoff_next_ns(&late, 1), ceilings_ms[i] * NS_PER_MS);
    }
}
