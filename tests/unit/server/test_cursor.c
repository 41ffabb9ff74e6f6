#include "server/live/cursor.h"
#include "tests/unit/unit.h"

enum {
    STORE = 42
};

/* The same distance into each partition. */
static struct store_positions positions_at(size_t partitions, uint64_t offset)
{
    struct store_positions positions = {.count = partitions};
    for (size_t i = 0; i < partitions; i++) {
        positions.at[i] = partition_start(i) + offset;
    }
    return positions;
}

static struct token_text cursor_at(size_t partitions, uint64_t offset, uint64_t store)
{
    return cursor_encode(&(struct cursor){positions_at(partitions, offset), INT64_MIN}, store);
}

static const char *refusal(const char *text, size_t partitions)
{
    static struct error err;
    struct cursor cursor;
    struct store_positions ends = positions_at(partitions, 1000);
    CHECK(!cursor_decode(text, STORE, &ends, &cursor, &err));
    return err.message;
}

static uint64_t random_word(void)
{
    return (uint64_t)g_rand_int(unit_random()) << 32 | g_rand_int(unit_random());
}

TEST(a_cursor_comes_back_exactly_and_is_safe_in_a_url)
{
    uint64_t most = partition_start(1) - 1;
    for (int i = 0; i < 1000; i++) {
        struct store_positions ends = positions_at(1 + i % STORE_PARTITIONS_MAX, most);
        struct cursor sent = {ends, (int64_t)random_word()};
        /* The first of each size is the longest that there can be. */
        for (size_t at = 0; i >= STORE_PARTITIONS_MAX && at < ends.count; at++) {
            int dropped_bits = g_rand_int_range(unit_random(), 0, 64);
            sent.positions.at[at] = partition_start(at) + ((random_word() & most) >> dropped_bits);
        }
        struct token_text token = cursor_encode(&sent, STORE);
        g_autofree char *escaped = g_uri_escape_string(token.text, NULL, FALSE);
        CHECK_STRING(escaped, token.text);
        g_autofree char *pasted = g_strconcat(" ", token.text, "\r\n", NULL);
        struct cursor got;
        struct error err;
        CHECK(cursor_decode(pasted, STORE, &ends, &got, &err));
        CHECK_INT(got.positions.count, ends.count);
        CHECK(memcmp(got.positions.at, sent.positions.at, ends.count * sizeof *ends.at) == 0);
        CHECK_INT(got.from_ns, sent.from_ns);
    }
}

TEST(a_cursor_of_the_first_version_keeps_its_meaning_and_its_bytes)
{
    const char *released = "c1Riw9wW9zY8sAAAAAAAAAAAAAAAAAAACAhgMUUp5CQ9M";
    uint64_t store = UINT64_C(0xcb63736fc13d2c46);
    struct store_positions ends = positions_at(1, 0);
    struct cursor cursor;
    struct error err;
    CHECK(cursor_decode(released, store, &ends, &cursor, &err));
    CHECK_INT(cursor.positions.at[0], 0);
    CHECK_INT(cursor.from_ns, INT64_MIN);
    struct token_text again = cursor_encode(&cursor, store);
    CHECK_STRING(again.text, released);
}

TEST(a_single_servers_cursor_is_at_the_start_of_further_partitions)
{
    struct store_positions ends = positions_at(3, 1000);
    struct cursor cursor;
    struct error err;
    CHECK(cursor_decode(cursor_at(1, 500, STORE).text, STORE, &ends, &cursor, &err));
    CHECK_INT(cursor.positions.at[0], 500);
    CHECK_INT(cursor.positions.at[1], partition_start(1));
    CHECK_INT(cursor.positions.at[2], partition_start(2));
}

TEST(a_cursor_of_twelve_partitions_with_billions_of_events_each_is_short)
{
    CHECK_INT(strlen(cursor_at(12, UINT64_C(30000000000), STORE).text), 118);
}

TEST(a_cursor_that_is_cut_or_changed_anywhere_is_refused)
{
    for (size_t partitions = 1; partitions <= STORE_PARTITIONS_MAX; partitions *= 4) {
        struct token_text token = cursor_at(partitions, 500, STORE);
        for (size_t at = 0; token.text[at] != '\0'; at++) {
            struct token_text changed = token;
            changed.text[at] = token.text[at] == 'A' ? 'B' : 'A';
            CHECK_CONTAINS(refusal(changed.text, partitions), "is not a cursor");
            changed.text[at] = '\0';
            CHECK_CONTAINS(refusal(changed.text, partitions), "is not a cursor");
        }
    }
    g_autofree char *endless = g_strnfill(4000, '_');
    g_autofree char *overlong = g_strconcat("c1", endless, NULL);
    CHECK_CONTAINS(refusal(overlong, 12), "is not a cursor");
}

TEST(a_foreign_future_or_newer_cursor_says_which_it_is)
{
    CHECK_CONTAINS(refusal(cursor_at(1, 500, STORE + 1).text, 1), "another store");
    CHECK_CONTAINS(refusal(cursor_at(12, 500, STORE + 1).text, 1), "another store");
    CHECK_CONTAINS(refusal(cursor_at(12, 500, STORE).text, 11), "another store");
    CHECK_CONTAINS(refusal(cursor_at(1, 1001, STORE).text, 1), "past the end");
    struct cursor ahead = {positions_at(12, 1000), 0};
    ahead.positions.at[7]++;
    CHECK_CONTAINS(refusal(cursor_encode(&ahead, STORE).text, 12), "past the end");
    CHECK_CONTAINS(refusal("c2AAAA", 1), "version 2");
}
