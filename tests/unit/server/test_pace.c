#include "common/base/clock.h"
#include "server/ingest/pace.h"
#include "tests/unit/unit.h"

static const int64_t START_NS = 100 * NS_PER_SECOND;

TEST(a_turn_ends_after_a_millisecond_of_work_in_all)
{
    struct pace pace = {0};
    pace_note_work(&pace, NS_PER_MS - 1, START_NS);
    CHECK_INT(pace.rests_until_ns, 0);
    pace_note_work(&pace, 1, 2 * START_NS);
    CHECK(pace.rests_until_ns > 2 * START_NS);
    CHECK_INT(pace.turn_ns, 0);
}

TEST(a_costly_message_is_followed_by_a_rest_nine_times_its_excess_within_a_second)
{
    struct pace pace = {0};
    pace_note_work(&pace, 55 * NS_PER_MS, START_NS);
    CHECK_INT(pace.rests_until_ns, START_NS + 450 * NS_PER_MS);
    pace_note_work(&pace, START_NS, 2 * START_NS);
    CHECK_INT(pace.rests_until_ns, 2 * START_NS + NS_PER_SECOND);
}

TEST(two_seconds_worth_may_come_at_once_however_long_it_was_quiet)
{
    struct pace pace = {0};
    CHECK(!pace_charge(&pace, 1000, 2000, 100, START_NS));
    CHECK(pace_charge(&pace, 1000, 500, 100, START_NS));
    CHECK_INT(pace.rests_until_ns, START_NS + 500 * NS_PER_MS);
    CHECK(!pace_charge(&pace, 1000, 2000, 100, 2 * START_NS));
    CHECK(pace_charge(&pace, 1000, 1, 100, 2 * START_NS));
}

TEST(large_events_count_by_their_bytes_and_no_rate_is_no_limit)
{
    struct pace pace = {0};
    CHECK(!pace_charge(&pace, 0, 65536, 1000000, START_NS));
    CHECK(pace_charge(&pace, 1000, 1, 96000, START_NS));
    CHECK_INT(pace.rests_until_ns, START_NS + NS_PER_SECOND);
}
