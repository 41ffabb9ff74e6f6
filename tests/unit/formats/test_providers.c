#include "common/formats/nettrace/providers.h"

#include "tests/unit/unit.h"

/* The list in its plain form, or why it is refused. */
static char *reread(const char *text)
{
    g_autoptr(GPtrArray) providers = providers_new();
    struct error err;
    return providers_parse(text, providers, &err) ? providers_format(providers)
                                                  : g_strdup(err.message);
}

static void check_reads_as(const char *text, const char *plain)
{
    g_autofree char *first = reread(text);
    g_autofree char *second = reread(plain);
    CHECK_STRING(first, plain);
    CHECK_STRING(second, plain);
}

TEST(what_is_left_out_means_everything)
{
    check_reads_as("Shop", "Shop:ffffffffffffffff:5:,");
    check_reads_as("Shop::4", "Shop:ffffffffffffffff:4:,");
    check_reads_as("Shop:*:0", "Shop:ffffffffffffffff:5:,");
    check_reads_as("", "");
}

TEST(a_list_may_be_typed_loosely)
{
    check_reads_as(" Shop : 0X1F : warning ,, Cart:10:255\r\n", "Shop:1f:3:,Cart:10:5:,");
}

TEST(arguments_keep_their_colons_and_quoted_commas)
{
    check_reads_as("A:3:4:Specs=\"x:-y,z\";Every=1,B:1:1",
                   "A:3:4:Specs=\"x:-y,z\";Every=1,B:1:1:,");
}

TEST(a_name_that_comes_twice_gets_what_both_ask_for)
{
    check_reads_as("shop:1:1,Shop:1:4:a=1,Shop:4:2", "shop:1:1:,Shop:5:4:a=1,");
}

TEST(a_mistake_is_named)
{
    static const char *const cases[][2] = {
        {":1:4", "does not start with a name"},
        {"Shop:gc", "not a hex number"},
        {"Shop:10000000000000000", "of 64 bits"},
        {"Shop:1:-1", "the level of 'Shop:1:-1'"},
        {"Shop:1:4:fast", "not KEY=VALUE"},
        {"Shop:1:4:a=\"b", "closing quote"},
        {"Sh\xffp", "not UTF-8"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *message = reread(cases[i][0]);
        CHECK_CONTAINS(message, cases[i][1]);
    }
}
