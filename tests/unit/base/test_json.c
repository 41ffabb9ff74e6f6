#include "common/base/json.h"

#include "tests/unit/unit.h"

#include <math.h>

static void check_string(struct text text, const char *want)
{
    g_autoptr(GString) out = g_string_new(NULL);
    json_append_string(out, text);
    CHECK_STRING(out->str, want);
}

static void check_double(double value, const char *want)
{
    g_autoptr(GString) out = g_string_new(NULL);
    json_append_double(out, value);
    CHECK_STRING(out->str, want);
}

TEST(any_bytes_make_a_valid_string_that_cannot_steer_a_terminal)
{
    check_string(text_of(NULL), "\"\"");
    check_string(text_of("GET /caf\u00e9\u00a0"), "\"GET /caf\u00e9\u00a0\"");
    check_string(text_of("\"\\\n\x1b"), "\"\\\"\\\\\\n\\u001B\"");
    check_string(text_of("\x7f-\xc2\x9b-"), "\"\\u007F-\\u009B-\"");
    check_string((struct text){"a\0b", 3}, "\"a\\u0000b\"");
    check_string(text_of("x\xffy\xc2"), "\"x\uFFFDy\uFFFD\"");
}

static void check_int(int64_t value)
{
    g_autoptr(GString) out = g_string_new(NULL);
    json_append_int(out, value);
    g_autofree char *want = g_strdup_printf("%" G_GINT64_FORMAT, value);
    CHECK_STRING(out->str, want);
}

TEST(integers_of_every_length_have_the_digits_of_printf)
{
    check_int(INT64_MIN);
    check_int(INT64_MAX);
    for (uint64_t power = 1; power <= INT64_MAX; power *= 10) {
        check_int((int64_t)power);
        check_int((int64_t)power - 1);
        check_int(-(int64_t)power);
        check_int(INT64_MAX / (int64_t)power);
    }
}

TEST(doubles_are_short_and_stay_doubles)
{
    check_double(0, "0.0");
    check_double(-0.0, "-0.0");
    check_double(200, "200.0");
    check_double(0.1, "0.1");
    check_double(0.1 + 0.2, "0.30000000000000004");
    check_double(9007199254740992.0, "9007199254740992.0");
    check_double(1e23, "1e+23");
    check_double(5e-324, "5e-324");
    check_double(NAN, "\"NaN\"");
    check_double(-INFINITY, "\"-Infinity\"");
}

static void check_against_printf(double value)
{
    char want[G_ASCII_DTOSTR_BUF_SIZE] = "";
    for (int digits = 15; digits == 15 || strtod(want, NULL) != value; digits++) {
        g_snprintf(want, sizeof want, "%.*g", digits, value);
    }
    if (strpbrk(want, ".e") == NULL) {
        g_strlcat(want, ".0", sizeof want);
    }
    check_double(value, want);
}

TEST(doubles_have_the_fewest_digits_that_read_back)
{
    for (int exponent = -20; exponent < 60; exponent++) {
        check_against_printf(ldexp(1, exponent));
        check_against_printf(nextafter(ldexp(1, exponent), 0));
        check_against_printf(nextafter(pow(10, exponent), 0));
        for (int i = 0; i < 300; i++) {
            check_against_printf(ldexp(g_rand_double_range(unit_random(), -1, 1), exponent));
            check_against_printf(g_rand_int(unit_random()) / pow(10, i % 12));
        }
    }
}

TEST(a_document_gets_its_punctuation)
{
    g_autoptr(GString) out = g_string_new("data: ");
    struct json *json = json_new(out);
    json_open_object(json, NULL);
    json_open_array(json, "a\"");
    json_int(json, NULL, INT64_MIN);
    json_bool(json, NULL, true);
    json_raw(json, NULL, text_of("{\"b\":1}"));
    json_close_array(json);
    json_string(json, "s", "\xff");
    json_time(json, "t", 1);
    json_close_object(json);
    json_free(json);
    CHECK_STRING(out->str, "data: {\"a\\\"\":[-9223372036854775808,true,{\"b\":1}],"
                           "\"s\":\"\uFFFD\",\"t\":\"1970-01-01T00:00:00.000000001Z\"}");
}
