/* What statistics keep of a set of numbers: their sum and ends exactly, and enough to tell any
 * quantile within 0.8%. The result does not depend on the order of adding and merging, but for the
 * rounding of a sum of doubles.
 *
 * Up to MEASURE_EXACT_MAX numbers are kept as they are. More are counted in buckets: a positive
 * number's bucket is the exponent and the first 6 bits of the fraction of its double. */
#ifndef PROTO_MEASURE_H
#define PROTO_MEASURE_H

#include "proto/event.h"

enum {
    MEASURE_EXACT_MAX = 256,
    MEASURE_BUCKET_SHIFT = 46,
    MEASURE_BUCKETS = 2047 << 6,
};

struct buckets {
    uint64_t *counts;
    uint32_t first;
    uint32_t size;
};

/* Starts as MEASURE_EMPTY. Calls that may allocate add to the `bytes` that they are given. */
struct measure {
    __int128 sum; /* These four are of the integers. */
    int64_t least;
    int64_t greatest;
    uint64_t integers;
    struct buckets positive;

    struct buckets negative;
    uint64_t zeros;
    /* Integers while there are no others, then doubles in a form that sorts as integers do. */
    int64_t *exact;
    uint32_t exact_count;
    bool has_buckets;

    uint64_t reals;
    double real_least;
    double real_greatest;
    long double real_sum;
};

#define MEASURE_EMPTY ((struct measure){.least = INT64_MAX, .greatest = INT64_MIN})

void measure_release(struct measure *measure);

static inline uint64_t measure_count(const struct measure *measure)
{
    return measure->integers + measure->reals;
}

/* That of a negative number is past all the buckets. */
static inline uint32_t measure_bucket(double number)
{
    return (uint32_t)((struct value){.real = number}.bits >> MEASURE_BUCKET_SHIFT);
}

void measure_add_integer(struct measure *measure, int64_t integer, size_t *bytes);

enum {
    MEASURE_MANY = 256
};

/* Adds each of up to MEASURE_MANY integers to its measure, several times faster than one by one. */
void measure_add_many(struct measure *const *measures, const int64_t *integers, size_t count,
                      size_t *bytes);

/* `real` is finite. */
void measure_add_real(struct measure *measure, double real, size_t *bytes);
void measure_merge(struct measure *measure, const struct measure *other, size_t *bytes);

/* These need at least one number. Each gives an integer if all the numbers are. */

struct value measure_least(const struct measure *measure);
struct value measure_greatest(const struct measure *measure);
/* The least number that `percent` of them do not exceed. It may reorder the exact ones. */
struct value measure_quantile(struct measure *measure, unsigned percent);

#endif
