#include "common/base/timestamp.h"

#include "common/base/clock.h"
#include "tests/unit/unit.h"

#define NOW_NS INT64_C(1798195424123456789) /* 2026-12-25T10:43:44.123456789Z */

static int64_t time_of(const char *string)
{
    int64_t ns = 1234;
    struct error err = {0};
    if (!timestamp_parse(string, NOW_NS, &ns, &err)) {
        CHECK_STRING(err.message, "");
    }
    return ns;
}

static void check_means(const char *string, const char *want)
{
    CHECK_STRING(timestamp_format(time_of(string)).text, want);
}

static void check_bad(const char *string, const char *cause)
{
    int64_t ns = 0;
    struct error err;
    CHECK(!timestamp_parse(string, NOW_NS, &ns, &err));
    CHECK_CONTAINS(err.message, cause);
}

TEST(every_spelling_of_an_instant_is_the_same)
{
    static const char *const spellings[] = {
        "2026-12-25T10:43:44.123456789Z",
        "2026-12-25t10:43:44.123456789z",
        " 2026-12-25 10:43:44.123456789\r\n",
        "2026-12-25 10:43:44,123456789 UTC",
        "2026/12/25 10:43:44.123456789999",
        "2026-12-25T16:13:44.123456789+05:30",
        "2026-12-25 5:43:44.123456789 -0500",
        "2026-12-26T00:43:44.123456789+14",
        "1798195424.123456789",
        "now",
        "NOW-0s",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        CHECK_INT(time_of(spellings[i]), NOW_NS);
    }
}

TEST(parts_left_out_are_zero)
{
    check_means("2024-02-29", "2024-02-29T00:00:00.000000000Z");
    check_means("2026-1-5 09:30", "2026-01-05T09:30:00.000000000Z");
    check_means("0", "1970-01-01T00:00:00.000000000Z");
    check_means("1.5", "1970-01-01T00:00:01.500000000Z");
}

TEST(a_leap_second_is_the_midnight_after_it)
{
    check_means("2016-12-31T15:59:60-08:00", "2017-01-01T00:00:00.000000000Z");
    check_bad("2016-12-31T12:00:60Z", "does not exist");
}

TEST(durations_count_from_now)
{
    CHECK_INT(time_of("5m"), NOW_NS - 300 * NS_PER_SECOND);
    CHECK_INT(time_of("-5m"), NOW_NS - 300 * NS_PER_SECOND);
    CHECK_INT(time_of("now - 1.5s"), NOW_NS - 1500 * NS_PER_MS);
    CHECK_INT(time_of("now+1h"), NOW_NS + 3600 * NS_PER_SECOND);
    check_bad("now-5", "needs a unit");
    check_bad("now 5m", "not a time");
    check_bad("yesterday", "now-5m");
}

TEST(impossible_and_ambiguous_times_are_refused_by_name)
{
    check_bad("2026-02-29", "does not exist");
    check_bad("2026-25-12", "year-month-day");
    check_bad("2026-12-25T24:00:00Z", "does not exist");
    check_bad("01/02/2026", "ambiguous");
    check_bad("01.02.2026", "ambiguous");
    check_bad("20261225", "2026-12-25 for the date");
    check_bad("2026-12-25 10:43 CST", "zone");
    check_bad("2026-12-25 10:43 PM", "24-hour");
    check_bad("2026-12-25T10:43:44+25:00", "zone");
    check_bad("2026-12-25T10:43:44 02:00", "%2B");
    check_bad("2026-12-25T", "not a time");
    check_bad("", "not a time");
}

TEST(finer_unix_times_get_a_hint)
{
    check_bad("1798195424123", "milliseconds; write seconds, like 1798195424.123");
    check_bad("1798195424123456", "microseconds");
    check_bad("1798195424123456789", "nanoseconds; write seconds, like 1798195424.123456789");
}

TEST(the_range_is_exactly_that_of_64_bits)
{
    CHECK_INT(time_of("2262-04-11T23:47:16.854775807Z"), INT64_MAX);
    CHECK_INT(time_of("1677-09-21T00:12:43.145224192Z"), INT64_MIN);
    check_bad("2262-04-11T23:47:16.854775808Z", "outside the years");
    check_bad("1677-09-21T00:12:43.145224191Z", "outside the years");
    check_bad("0000-01-01", "outside the years");
    check_bad("9223372037", "outside the years");
    check_bad("99999999999999999999999", "outside the years");
    check_bad("now+100000d", "outside the years");
    CHECK_STRING(timestamp_format(-1).text, "1969-12-31T23:59:59.999999999Z");
    CHECK_STRING(timestamp_format(INT64_MIN).text, "1677-09-21T00:12:43.145224192Z");
}

TEST(any_time_is_written_as_libc_would_and_reads_back)
{
    for (int i = 0; i < 5000; i++) {
        int64_t ns =
            (int64_t)((uint64_t)g_rand_int(unit_random()) << 32 | g_rand_int(unit_random()));
        time_t seconds = ns / NS_PER_SECOND - (ns % NS_PER_SECOND < 0);
        struct tm parts;
        char want[32];
        CHECK(strftime(want, sizeof want, "%Y-%m-%dT%H:%M:%S.", gmtime_r(&seconds, &parts)) > 0);
        struct timestamp_text text = timestamp_format(ns);
        CHECK_CONTAINS(text.text, want);
        CHECK_INT(time_of(text.text), ns);
    }
}
