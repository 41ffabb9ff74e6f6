#include "common/base/clock.h"
#include "server/ingest/lag_gauge.h"
#include "tests/unit/unit.h"

static int64_t lag_of(const struct lag_gauge *gauge)
{
    int64_t lag_ns = -1;
    CHECK(lag_gauge_read(gauge, &lag_ns));
    return lag_ns;
}

TEST(the_lag_of_a_backlog_ends_once_the_link_is_seen_to_be_idle)
{
    const int64_t hour_ns = 3600 * NS_PER_SECOND;
    const struct clock_offset exact = {.is_known = true};
    struct lag_gauge gauge = {.is_known = true, .made_ns = hour_ns, .arrived_ns = 2 * hour_ns};
    lag_gauge_note_reading(&gauge, 2 * hour_ns + 1, exact, false);
    lag_gauge_note_reading(&gauge, 2 * hour_ns + 2, exact, true);
    lag_gauge_note_reading(&gauge, 2 * hour_ns + 3, exact, false);
    CHECK_INT(lag_of(&gauge), hour_ns);
    lag_gauge_note_reading(&gauge, 2 * hour_ns + 4, exact, false);
    CHECK_INT(lag_of(&gauge), 0);
}
