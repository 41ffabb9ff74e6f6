/* The upper bounds of a rule's buckets. A value equal to a bound is in its bucket, and past the
 * last there is one more. */
#ifndef SERVER_RULES_BUCKETS_H
#define SERVER_RULES_BUCKETS_H

#include "common/formats/json_tree.h"

enum {
    BUCKETS_BOUNDS_MAX = 200,
    BUCKETS_CELL_BITS = 3, /* Each power of two is cut into cells by so many bits. */
};

struct rule_buckets {
    size_t bound_count;
    double bounds[BUCKETS_BOUNDS_MAX];              /* As they are shown: durations in seconds. */
    int64_t greatest[BUCKETS_BOUNDS_MAX + 1];       /* The greatest integer of each bucket. */
    uint8_t first_of_cell[64 << BUCKETS_CELL_BITS]; /* The bucket of each cell's least integer. */
};

/* `list` is the member `buckets`, or NULL for the default. */
bool buckets_parse(struct rule_buckets *buckets, const struct json_node *list, bool is_duration,
                   struct error *err);

/* For a value from 1 up. Cells ascend with the values. */
static inline size_t buckets_cell(uint64_t value)
{
    int zeros = __builtin_clzll(value);
    return (size_t)(63 - zeros) << BUCKETS_CELL_BITS |
           (value << zeros << 1) >> (64 - BUCKETS_CELL_BITS);
}

static inline size_t buckets_find_integer(const struct rule_buckets *buckets, int64_t value)
{
    size_t bucket = value > 0 ? buckets->first_of_cell[buckets_cell((uint64_t)value)] : 0;
    /* A cell seldom has two bounds, and whether the value is past one cannot be predicted. */
    bucket += value > buckets->greatest[bucket];
    while (G_UNLIKELY(value > buckets->greatest[bucket])) {
        bucket++;
    }
    return bucket;
}

/* Not for durations, which are integers. */
size_t buckets_find_real(const struct rule_buckets *buckets, double value);

#endif
