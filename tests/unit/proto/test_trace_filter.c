#include "proto/trace_filter.h"
#include "tests/unit/unit.h"

enum {
    EVENTS = 16384,
    OTHERS = 20000,
};

TEST(a_filter_holds_its_ids_and_few_others_and_is_sized_by_the_distinct_ones)
{
    g_autofree uint64_t *lows = g_new(uint64_t, EVENTS);
    g_autoptr(GByteArray) filter = g_byte_array_new();
    for (size_t distinct = 100; distinct <= EVENTS; distinct = distinct * 5 / 2) {
        for (size_t i = 0; i < EVENTS; i++) {
            lows[i] = 1 + i % distinct;
        }
        trace_filter_make(filter, lows, EVENTS);
        CHECK(filter->len <= 2.3 * (double)distinct);
        size_t held = 0;
        for (uint64_t low = 1; low <= distinct + OTHERS; low++) {
            bool may_hold = trace_filter_may_hold(filter->data, filter->len, low);
            CHECK(may_hold || low > distinct);
            held += may_hold;
        }
        CHECK(held - distinct < OTHERS / 40);
    }
}

TEST(a_block_without_ids_has_no_filter_and_only_a_low_half_of_zero_may_be_in_it)
{
    g_autoptr(GByteArray) filter = g_byte_array_new();
    trace_filter_make(filter, (const uint64_t[]){0}, 1);
    CHECK_INT(filter->len, 0);
    CHECK(trace_filter_may_hold(NULL, 0, 0) && !trace_filter_may_hold(NULL, 0, 1));
}
