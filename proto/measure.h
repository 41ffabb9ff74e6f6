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
    __int128 sum; /* Of the integers, as are `least` and `greatest`. */
    uint64_t integers;
    struct buckets positive;
    /* So many integers from the first on are no new end, and have a bucket in `positive`. */
    uint64_t first_usual;
    uint64_t usual_count;

    int64_t least;
    int64_t greatest;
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

/* The two halves of measure_add_integer(). The first gives NULL if the integer is for the second.
 * Else it leaves the caller to add 1 to a bucket, before any call that may allocate. */
static inline uint64_t *measure_add_usual(struct measure *measure, int64_t integer)
{
    if (G_UNLIKELY((uint64_t)integer - measure->first_usual >= measure->usual_count)) {
        return NULL;
    }
    measure->sum += (uint64_t)integer;
    measure->integers++;
    uint64_t *bucket =
        &measure->positive.counts[measure_bucket((double)integer) - measure->positive.first];
    __builtin_prefetch(bucket, 1);
    return bucket;
}

void measure_add_unusual(struct measure *measure, int64_t integer, size_t *bytes);

static inline void measure_add_integer(struct measure *measure, int64_t integer, size_t *bytes)
{
    uint64_t *bucket = measure_add_usual(measure, integer);
    if (bucket != NULL) {
        (*bucket)++;
    } else {
        measure_add_unusual(measure, integer, bytes);
    }
}

/* `real` is finite. */
void measure_add_real(struct measure *measure, double real, size_t *bytes);
void measure_merge(struct measure *measure, const struct measure *other, size_t *bytes);

/* These need at least one number. Each gives an integer if all the numbers are. */

struct value measure_least(const struct measure *measure);
struct value measure_greatest(const struct measure *measure);
/* The least number that `percent` of them do not exceed. It may reorder the exact ones. */
struct value measure_quantile(struct measure *measure, unsigned percent);

#endif
