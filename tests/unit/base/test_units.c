#include "common/base/units.h"

#include "common/base/clock.h"
#include "tests/unit/unit.h"

static uint64_t size_of(const char *string)
{
    uint64_t bytes = 1234;
    struct error err = {0};
    units_parse_size(string, &bytes, &err);
    CHECK_STRING(err.message, "");
    return bytes;
}

static int64_t duration_of(const char *string)
{
    int64_t ns = 1234;
    struct error err = {0};
    units_parse_duration(string, &ns, &err);
    CHECK_STRING(err.message, "");
    return ns;
}

static void check_bad_size(const char *string, const char *advice)
{
    uint64_t bytes = 0;
    struct error err;
    CHECK(!units_parse_size(string, &bytes, &err));
    CHECK_CONTAINS(err.message, advice);
}

static void check_bad_duration(const char *string, const char *advice)
{
    int64_t ns = 0;
    struct error err;
    CHECK(!units_parse_duration(string, &ns, &err));
    CHECK_CONTAINS(err.message, advice);
}

TEST(sizes_are_exact)
{
    CHECK_INT(size_of("0"), 0);
    CHECK_INT(size_of("64MiB"), 64 << 20);
    CHECK_INT(size_of("1.5GB"), 1500000000);
    CHECK_INT(size_of("4.35kB"), 4350);
    CHECK_INT(size_of("1.84KiB"), 1884);
    CHECK_INT(size_of("0.99999999999999999999999999TiB"), (UINT64_C(1) << 40) - 1);
    CHECK(size_of("18446744073709551615B") == UINT64_MAX);
}

TEST(durations_are_exact)
{
    CHECK_INT(duration_of("0"), 0);
    CHECK_INT(duration_of("0.1s"), 100 * NS_PER_MS);
    CHECK_INT(duration_of(".5ms"), 500 * NS_PER_US);
    CHECK_INT(duration_of("1h30m"), 5400 * NS_PER_SECOND);
    CHECK_INT(duration_of("1w1d1h1m1s1ms1us1ns"), 694861001001001);
    CHECK_INT(duration_of("9223372036.854775807s"), INT64_MAX);
}

TEST(case_spaces_and_spellings_do_not_matter)
{
    CHECK_INT(size_of(" 64 mib\r\n"), 64 << 20);
    CHECK_INT(size_of("64Mi"), 64 << 20);
    CHECK_INT(size_of("2KB"), 2000);
    CHECK_INT(duration_of("500 MS"), 500 * NS_PER_MS);
    CHECK_INT(duration_of("1H 30min"), 5400 * NS_PER_SECOND);
    CHECK_INT(duration_of("3\u00b5s"), 3000);
    CHECK_INT(duration_of("3\u03bcs"), 3000);
}

TEST(a_refusal_says_what_to_type)
{
    check_bad_size("64", "needs a unit");
    check_bad_size("64M", "MiB for powers of 1024 or MB");
    check_bad_size("-1MiB", "negative");
    check_bad_size("1,5GB", "like 64MiB");
    check_bad_size("1GiB512MiB", "not a size");
    check_bad_size("1.5B", "multiple of 1B");
    check_bad_size("", "not a size");
    check_bad_duration("0.5", "needs a unit");
    check_bad_duration("1h30", "needs a unit");
    check_bad_duration("5M", "unknown unit");
    check_bad_duration("1e3s", "unknown unit");
    check_bad_duration("30m1h", "larger units to smaller");
    check_bad_duration("0.0000000001s", "multiple of 1ns");
    check_bad_duration("ms", "not a duration");
}

TEST(overflow_is_refused)
{
    check_bad_size("18446744073709551616B", "too large");
    check_bad_size("16777216TiB", "at most 16777215TiB");
    check_bad_duration("9223372036.854775808s", "too large");
    check_bad_duration("106751d24h", "at most 106751d");
}

TEST(amounts_are_written_for_people)
{
    CHECK_STRING(units_format_size(0).text, "0B");
    CHECK_STRING(units_format_size(1023).text, "1023B");
    CHECK_STRING(units_format_size(3 << 19).text, "1.5MiB");
    CHECK_STRING(units_format_size((1 << 20) - 1).text, "1MiB");
    CHECK_STRING(units_format_duration(0).text, "0s");
    CHECK_STRING(units_format_duration(1843000).text, "1.84ms");
    CHECK_STRING(units_format_duration(999999).text, "1ms");
    CHECK_STRING(units_format_duration(100 * NS_PER_SECOND).text, "1m40s");
    CHECK_STRING(units_format_duration(604800 * NS_PER_SECOND).text, "7d");
    CHECK_STRING(units_format_duration(INT64_MIN).text, "-106751d23h");
}

static bool is_near(uint64_t got, uint64_t want)
{
    return MAX(got, want) - MIN(got, want) <= want / 24;
}

TEST(what_is_written_reads_back_nearly)
{
    CHECK(is_near(size_of(units_format_size(UINT64_MAX).text), UINT64_MAX));
    for (int i = 0; i < 5000; i++) {
        uint64_t bits = (uint64_t)g_rand_int(unit_random()) << 32 | g_rand_int(unit_random());
        uint64_t amount = bits >> g_rand_int_range(unit_random(), 1, 64);
        CHECK(is_near(size_of(units_format_size(amount).text), amount));
        CHECK(is_near((uint64_t)duration_of(units_format_duration((int64_t)amount).text), amount));
    }
}
