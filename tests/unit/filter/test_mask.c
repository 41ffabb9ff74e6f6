#include "common/filter/mask.h"
#include "tests/unit/unit.h"

static int64_t any_integer(void)
{
    static const int64_t edges[] = {INT64_MIN, INT64_MIN + 1, -1000,         -1,       0,
                                    1,         1000,          INT64_MAX - 1, INT64_MAX};
    return edges[g_rand_int_range(unit_random(), 0, G_N_ELEMENTS(edges))];
}

TEST(a_range_keeps_exactly_the_rows_within_it_at_any_count)
{
    enum {
        ROWS_MAX = 200
    };
    for (size_t count = 1; count <= ROWS_MAX; count++) {
        uint64_t values[ROWS_MAX];
        uint8_t mask[ROWS_MAX];
        uint8_t expected[ROWS_MAX];
        int64_t low = any_integer();
        int64_t high = any_integer();
        for (size_t row = 0; row < count; row++) {
            int64_t value = any_integer();
            values[row] = (uint64_t)value;
            mask[row] = g_rand_int_range(unit_random(), 0, 4) > 0;
            expected[row] = mask[row] && value >= low && value <= high;
        }
        mask_keep_integers(mask, values, count, low, high);
        CHECK(memcmp(mask, expected, count) == 0);
    }
}
