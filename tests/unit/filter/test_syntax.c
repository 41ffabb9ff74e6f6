#include "common/filter/filter.h"

#include "tests/unit/formats/samples.h"

static void check_error(const char *source, size_t want_column, const char *advice)
{
    struct error err;
    size_t column = 0;
    if (filter_parse(source, 0, &column, &err) != NULL) {
        CHECK_STRING(source, "a filter that is refused");
    }
    CHECK_CONTAINS(err.message, advice);
    g_autofree char *start = g_strdup_printf("column %zu of", want_column);
    CHECK_CONTAINS(err.message, start);
    CHECK_INT(column, want_column);
}

static bool is_valid(const char *source)
{
    struct error err;
    struct filter *filter = filter_parse(source, 0, NULL, &err);
    bool parsed = filter != NULL;
    filter_free(filter);
    return parsed;
}

TEST(a_blank_filter_matches_all)
{
    static const char *const sources[] = {NULL, "", " \t\r\n", "\uFEFF\u00a0", "a=1"};
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        struct error err;
        struct filter *filter = filter_parse(sources[i], 0, NULL, &err);
        CHECK(filter_matches_all(filter) == (i < 4));
        filter_free(filter);
    }
}

TEST(an_error_says_where_and_what_was_expected)
{
    check_error("host=", 6, "expected a value after '='");
    check_error("host= pid=1", 7, "expected a value after '='");
    check_error("host= or pid=1", 7, "expected a value after '='");
    check_error("a=1 and", 8, "but it ends here");
    check_error("a=1 or or b=2", 8, "not 'or'");
    check_error("=1", 1, "expected a comparison");
    check_error("()", 2, "expected a comparison");
    check_error("a=1 (b=2", 5, "no closing ')'");
    check_error("a=1) b=2", 4, "no opening '('");
    check_error("a=\"x\\\"", 3, "no closing \"");
    check_error("attrs.`a=1", 7, "no closing backquote");
    check_error("a=~\"ab[c\"", 9, "missing terminating ]");
    check_error("a=caf\xe9", 6, "not UTF-8");
}

TEST(columns_count_characters)
{
    check_error("name=\"\u65e5\u672c\" dur>5", 15, "needs a unit");
}

TEST(common_slips_get_a_hint)
{
    check_error("host==a", 5, "write '=' in place of '=='");
    check_error("a=1&&b=2", 4, "write 'and' in place of '&&'");
    check_error("a=1 || b=2", 5, "write 'or'");
    check_error("!(a=1)", 1, "write 'not'");
    check_error("a<>1", 2, "write '!='");
    check_error("a=>1", 2, "write '>='");
    check_error("a~b", 2, "write '=~'");
    check_error("host:web1", 5, "write '=' in place of ':'");
    check_error("a=1,b=2", 4, "not with a comma");
    check_error("checkout", 1, "name=~\"checkout\"");
    check_error("\"GET /\"", 1, "name=~\"GET /\"");
    check_error("name=GET /cart", 10, "value with spaces in quotes");
    check_error("name=~^(a|b)", 8, "double quotes");
    check_error("name=~*cart", 7, "leave out the *");
    check_error("name=\u201cGET\u201d", 6, "curly quote");
    check_error("name=`a`", 6, "double quotes");
}

TEST(a_value_that_its_field_can_never_have_is_refused)
{
    check_error("kind=spam", 6, "span, mark, counter, sample or loss");
    check_error("kind>span", 5, "takes =, !=, =~ or !~");
    check_error("dur>5 ms", 5, "needs a unit");
    check_error("dur=~5", 4, "not '=~'");
    check_error("time>01/02/2026", 6, "ambiguous");
    check_error("pid=abc", 5, "a number");
    check_error("value>big", 7, "a size like 1MiB");
    check_error("bytes>5M", 7, "a size like 1MiB");
    check_error("flight=yes", 8, "true or false");
    check_error("trace=4bf9", 7, "32 hex digits");
    check_error("id=42", 4, "attrs.id");
    check_error("labels=a", 1, "labels.version");
    check_error("attrs.=a", 1, "attrs.status");
    check_error("frames=a", 1, "'stack'");
}

static char *repeat(const char *start, const char *middle, const char *end, int count)
{
    GString *source = g_string_new(middle);
    for (int i = 0; i < count; i++) {
        g_string_append(g_string_prepend(source, start), end);
    }
    return g_string_free(source, FALSE);
}

static void check_limit(const char *start, const char *end, int most, size_t column,
                        const char *name)
{
    g_autofree char *within = repeat(start, "a=1", end, most);
    g_autofree char *past = repeat(start, "a=1", end, most + 1);
    CHECK(is_valid(within));
    check_error(past, column, name);
}

TEST(each_limit_is_exact_and_named)
{
    check_limit("(", ")", FILTER_DEPTH_MAX, FILTER_DEPTH_MAX + 1, "at most 32 levels");
    check_limit("not ", "", FILTER_DEPTH_MAX, 4 * FILTER_DEPTH_MAX + 1, "at most 32 levels");
    check_limit("a=1 ", "", FILTER_TERMS_MAX - 1, 4 * FILTER_TERMS_MAX + 1, "512 comparisons");
    check_limit("", "1", FILTER_BYTES_MAX - 3, FILTER_BYTES_MAX + 1, "at most 16384 bytes");
}

TEST(a_damaged_filter_parses_or_blames_one_of_its_columns)
{
    for (int i = 0; i < 10000; i++) {
        g_autoptr(GString) source =
            g_string_new("dur>5ms (name=~\"^G\\d+\\ud83d\\ude00\" or attrs.`a``b`>=1.5KiB) not "
                         "time<'2026-12-25 10:00+01:00' and id!=00f067aa0ba902b7 kind=span");
        sample_mutate(source);
        g_autofree char *exact = g_strdup(source->str);
        struct error err;
        size_t column = 0;
        struct filter *filter = filter_parse(exact, 0, &column, &err);
        CHECK(filter != NULL || (column >= 1 && column <= source->len + 1));
        filter_free(filter);
    }
}

TEST(a_regex_may_be_as_long_as_documented)
{
    g_autofree char *source = repeat("", "a=~", "b", 8000);
    CHECK(is_valid(source));
}
