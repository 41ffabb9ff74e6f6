#include "server/live/cursor.h"
#include "tests/unit/unit.h"

static const struct store_bounds bounds = {.id = 42, .first = 100, .end = 1000};

static const char *refusal(const char *text)
{
    static struct error err;
    struct cursor cursor;
    CHECK(!cursor_decode(text, bounds, &cursor, &err));
    return err.message;
}

TEST(a_cursor_comes_back_exactly_and_is_safe_in_a_url)
{
    for (int i = 0; i < 1000; i++) {
        struct cursor sent = {g_rand_int_range(unit_random(), 0, 1001),
                              (int64_t)(g_rand_int(unit_random()) * UINT64_C(0x100000001))};
        struct token_text token = cursor_encode(sent, bounds.id);
        g_autofree char *escaped = g_uri_escape_string(token.text, NULL, FALSE);
        CHECK_STRING(escaped, token.text);
        g_autofree char *pasted = g_strconcat(" ", token.text, "\r\n", NULL);
        struct cursor got;
        struct error err;
        CHECK(cursor_decode(pasted, bounds, &got, &err));
        CHECK_INT(got.position, sent.position);
        CHECK_INT(got.from_ns, sent.from_ns);
    }
}

TEST(a_cursor_of_the_first_version_keeps_its_meaning)
{
    struct store_bounds store = {.id = UINT64_C(0xcb63736fc13d2c46)};
    struct cursor cursor;
    struct error err;
    CHECK(cursor_decode("c1Riw9wW9zY8sAAAAAAAAAAAAAAAAAAACAhgMUUp5CQ9M", store, &cursor, &err));
    CHECK_INT(cursor.position, 0);
    CHECK_INT(cursor.from_ns, INT64_MIN);
}

TEST(a_cursor_that_is_cut_or_changed_anywhere_is_refused)
{
    struct token_text token = cursor_encode((struct cursor){500, 0}, bounds.id);
    for (size_t at = 0; token.text[at] != '\0'; at++) {
        struct token_text changed = token;
        changed.text[at] = token.text[at] == 'A' ? 'B' : 'A';
        CHECK_CONTAINS(refusal(changed.text), "is not a cursor");
        changed.text[at] = '\0';
        CHECK_CONTAINS(refusal(changed.text), "is not a cursor");
    }
}

TEST(a_foreign_future_or_newer_cursor_says_which_it_is)
{
    CHECK_CONTAINS(refusal(cursor_encode((struct cursor){500, 0}, 43).text), "another store");
    CHECK_CONTAINS(refusal(cursor_encode((struct cursor){1001, 0}, 42).text), "past the end");
    CHECK_CONTAINS(refusal("c2AAAA"), "version 2");
}
