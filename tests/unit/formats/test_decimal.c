#include "common/formats/decimal.h"

#include "tests/unit/unit.h"

TEST(microseconds_become_the_nearest_nanoseconds_with_no_digit_lost)
{
    static const struct {
        const char *text;
        int64_t ns;
    } cases[] = {
        {"0", 0},
        {"1.1", 1100},
        {"-2.0005", -2001},
        {"0.00049999", 0},
        {"1.9999999999999998", 2000},
        {"1798195424123456.789", 1798195424123456789},
        {"9223372036854775.807", INT64_MAX},
        {"1.798195424123456e+15", 1798195424123456000},
        {"5E-3", 5},
        {".5", 500},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t ns = -1;
        CHECK(decimal_read_scaled(text_of(cases[i].text), 3, &ns));
        CHECK_INT(ns, cases[i].ns);
    }
}

TEST(what_is_no_number_or_does_not_fit_is_refused)
{
    static const char *const texts[] = {
        "",    "-",   ".",  "1,5",   "1 ",    "0x10",
        "inf", "nan", "1e", "1.2.3", "1e999", "9223372036854775808",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        struct value value;
        int64_t scaled = 0;
        CHECK(!decimal_read(text_of(texts[i]), &value));
        CHECK(!decimal_read_scaled(text_of(texts[i]), 3, &scaled));
    }
}

TEST(a_number_is_a_double_only_if_it_is_written_as_one)
{
    struct value value;
    CHECK(decimal_read(text_of("-9223372036854775808"), &value) && value.type == VALUE_INT);
    CHECK_INT(value.integer, INT64_MIN);
    CHECK(decimal_read(text_of("19.0"), &value) && value.type == VALUE_DOUBLE && value.real == 19);
}
