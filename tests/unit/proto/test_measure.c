#include "proto/measure.h"
#include "tests/unit/unit.h"

#include <float.h>
#include <math.h>

static long double as_number(struct value value)
{
    return value.type == VALUE_INT ? (long double)value.integer : value.real;
}

static int compare_values(const void *a, const void *b)
{
    long double left = as_number(*(const struct value *)a);
    long double right = as_number(*(const struct value *)b);
    return (left > right) - (left < right);
}

static struct value random_value(bool may_be_real, int bits)
{
    GRand *random = unit_random();
    double size = floor(exp2(g_rand_double_range(random, -1, bits)));
    double number = g_rand_int_range(random, 0, 4) == 0 ? -size : size;
    if (may_be_real && g_rand_boolean(random)) {
        return (struct value){.type = VALUE_DOUBLE, .real = number / 1e6};
    }
    return (struct value){.type = VALUE_INT, .integer = (int64_t)number};
}

static void add(struct measure *measure, struct value value)
{
    size_t bytes = 0;
    if (value.type == VALUE_INT) {
        measure_add_integer(measure, value.integer, &bytes);
    } else {
        measure_add_real(measure, value.real, &bytes);
    }
}

static void check_against_sorting(size_t count, bool may_be_real, int bits)
{
    g_autofree struct value *values = g_new(struct value, count);
    struct measure whole = MEASURE_EMPTY;
    struct measure parts[3] = {MEASURE_EMPTY, MEASURE_EMPTY, MEASURE_EMPTY};
    for (size_t i = 0; i < count; i++) {
        values[i] = random_value(may_be_real && i > count / 2, bits);
        add(&whole, values[i]);
        add(&parts[i < count / 10 ? 0 : i < count / 2 ? 1 : 2], values[i]);
    }
    size_t bytes = 0;
    measure_merge(&parts[0], &parts[2], &bytes);
    measure_merge(&parts[0], &parts[1], &bytes);
    qsort(values, count, sizeof *values, compare_values);
    CHECK(as_number(measure_least(&parts[0])) == as_number(values[0]));
    CHECK(as_number(measure_greatest(&parts[0])) == as_number(values[count - 1]));
    CHECK(parts[0].sum == whole.sum && measure_count(&parts[0]) == count);
    for (unsigned percent = 1; percent <= 100; percent++) {
        long double exact = as_number(values[(count * percent + 99) / 100 - 1]);
        long double got = as_number(measure_quantile(&whole, percent));
        CHECK(fabsl(got - exact) <= (count <= MEASURE_EXACT_MAX ? 0 : 0.008 * fabsl(exact)));
        CHECK(as_number(measure_quantile(&parts[0], percent)) == got);
    }
    measure_release(&whole);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        measure_release(&parts[i]);
    }
}

TEST(quantiles_are_exact_for_few_and_within_the_bound_for_many_however_they_were_merged)
{
    static const size_t counts[] = {1, 2, 5, 255, 256, 257, 600, 5000};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        for (int bits = 2; bits <= 62; bits += 6) {
            check_against_sorting(counts[i], false, bits);
            check_against_sorting(counts[i], true, bits);
        }
    }
}

TEST(a_merged_measure_whose_end_is_past_its_buckets_is_not_trusted)
{
    uint64_t count = 1000;
    struct measure forged = {.integers = count,
                             .least = 1000,
                             .greatest = INT64_MAX,
                             .has_buckets = true,
                             .positive = {&count, measure_bucket(1000), 1}};
    struct measure measure = MEASURE_EMPTY;
    size_t bytes = 0;
    measure_merge(&measure, &forged, &bytes);
    measure_add_integer(&measure, 1001, &bytes);
    measure_add_integer(&measure, 1000000000, &bytes);
    CHECK(measure.positive.first + measure.positive.size > measure_bucket(1e9));
    CHECK(llabs(measure_quantile(&measure, 100).integer - 1000000000) < 8000000);
    measure_release(&measure);
}

TEST(the_extremes_of_both_types_are_measured)
{
    struct measure integers = MEASURE_EMPTY;
    struct measure reals = MEASURE_EMPTY;
    for (int i = 0; i < 1000; i++) {
        add(&integers,
            (struct value){.type = VALUE_INT, .integer = i < 100 ? INT64_MIN : INT64_MAX});
        add(&reals, (struct value){.type = VALUE_DOUBLE, .real = i < 100 ? -DBL_MAX : DBL_MAX});
    }
    CHECK(integers.sum == (__int128)900 * INT64_MAX + (__int128)100 * INT64_MIN);
    CHECK_INT(measure_quantile(&integers, 5).integer, INT64_MIN);
    CHECK_INT(measure_quantile(&integers, 50).integer, INT64_MAX);
    CHECK(measure_quantile(&reals, 5).real <= -0.992 * DBL_MAX);
    CHECK(measure_quantile(&reals, 50).real >= 0.992 * DBL_MAX);
    measure_release(&integers);
    measure_release(&reals);
}
