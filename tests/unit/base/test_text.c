#include "common/base/text.h"

#include "tests/unit/unit.h"

TEST(utf8_may_hold_a_nul_but_no_malformed_sequence)
{
    CHECK(text_is_utf8(text_of(NULL)));
    CHECK(text_is_utf8((struct text){"a\0\u00e9\0", 5}));
    CHECK(!text_is_utf8((struct text){"a\0\xff", 3}));
    CHECK(!text_is_utf8((struct text){"\u00e9", 1}));
    CHECK(!text_is_utf8(text_of("\xc0\xaf")));
    CHECK(!text_is_utf8(text_of("\xed\xa0\x80")));
}

TEST(repair_replaces_only_the_bad_bytes)
{
    g_autoptr(GString) out = g_string_new(NULL);
    text_append_utf8(out, (struct text){"\xff\u00e9\0\xe2\x82", 6});
    CHECK(text_equal((struct text){out->str, out->len},
                     (struct text){"\uFFFD\u00e9\0\uFFFD\uFFFD", 12}));
}

TEST(printable_text_cannot_steer_a_terminal_or_forge_a_line)
{
    g_autoptr(GString) out = g_string_new(NULL);
    text_append_printable(out, (struct text){"\u00e9\0\n\t\r\x1b[2J\xc2\x9b\xe2\x80\xa8\xff", 16});
    CHECK_STRING(out->str, "\u00e9\\u0000\\n\\t\\u000d\\u001b[2J\\u009b\\u2028\uFFFD");
}
