#include "common/base/clock.h"
#include "server/ingest/clock_gauge.h"
#include "tests/unit/unit.h"

#define WALL_NS (1800000000 * NS_PER_SECOND)
#define LATER_NS (10 * NS_PER_SECOND)

struct trip {
    int64_t offset_ns;
    int64_t down_ns;
    int64_t held_ns;
    int64_t up_ns;
};

static struct clock_offset measure(struct clock_gauge *gauge, int64_t now_ns, struct trip trip)
{
    CHECK(clock_gauge_is_due(gauge, now_ns));
    Tailrace__ClockReading reading = TAILRACE__CLOCK_READING__INIT;
    reading.probe = clock_gauge_probe(gauge, now_ns, WALL_NS + now_ns);
    reading.wall_ns = WALL_NS + now_ns + trip.down_ns + trip.offset_ns;
    reading.held_ns = (uint64_t)trip.held_ns;
    CHECK(clock_gauge_read(gauge, &reading, now_ns + trip.down_ns + trip.held_ns + trip.up_ns));
    return gauge->offset;
}

TEST(the_true_offset_is_within_the_error_however_uneven_the_path)
{
    for (int64_t down_ns = 0; down_ns <= 1000; down_ns += 100) {
        struct clock_gauge gauge = {0};
        struct clock_offset got =
            measure(&gauge, 0, (struct trip){-7000, down_ns, 999, 1000 - down_ns});
        CHECK(got.is_known && got.error_ns == 500);
        CHECK(got.ns == -7000 + down_ns - 500);
    }
}

TEST(a_reading_that_waited_behind_frames_does_not_replace_a_sharp_one)
{
    struct clock_gauge gauge = {0};
    (void)measure(&gauge, 0, (struct trip){5000, 100, 0, 100});
    CHECK(measure(&gauge, LATER_NS, (struct trip){5000, 100, 0, NS_PER_SECOND}).ns == 5000);
    CHECK(measure(&gauge, 2 * LATER_NS, (struct trip){6000, 300, 0, 300}).ns == 6000);
}

TEST(a_clock_that_was_set_shows_even_through_a_slow_link)
{
    struct clock_gauge gauge = {0};
    (void)measure(&gauge, 0, (struct trip){0, 100, 0, 100});
    struct trip slow = {60 * NS_PER_SECOND, NS_PER_SECOND, 0, NS_PER_SECOND};
    CHECK(measure(&gauge, LATER_NS, slow).ns == slow.offset_ns);
}

TEST(only_the_open_probe_is_read_and_silence_gets_no_other)
{
    struct clock_gauge gauge = {0};
    Tailrace__ClockReading reading = TAILRACE__CLOCK_READING__INIT;
    reading.wall_ns = WALL_NS;
    CHECK(!clock_gauge_read(&gauge, &reading, 0));
    uint64_t probe = clock_gauge_probe(&gauge, 0, WALL_NS);
    CHECK(!clock_gauge_read(&gauge, &reading, 10));
    CHECK(!clock_gauge_is_due(&gauge, 100 * LATER_NS));
    reading.probe = probe;
    reading.wall_ns = INT64_MIN;
    CHECK(!clock_gauge_read(&gauge, &reading, 10));
    reading.wall_ns = INT64_MAX;
    reading.held_ns = UINT64_MAX;
    CHECK(clock_gauge_read(&gauge, &reading, 10) && gauge.offset.error_ns == 0);
    CHECK(!clock_gauge_read(&gauge, &reading, 10));
    CHECK(!clock_gauge_is_due(&gauge, LATER_NS - 1));
}
