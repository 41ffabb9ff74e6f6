#include "proto/trace_filter.h"

#include <string.h>
#include <xxhash.h>

enum {
    PROBES = 6,
    BYTES_MIN = 8,
};

static inline size_t probe(uint64_t hash, size_t number, size_t size)
{
    return (hash + number * (hash >> 32 | 1)) & (8 * size - 1);
}

/* Lays the second half over the first, unless that would set more than half of the bits. */
static bool fold(GByteArray *filter)
{
    size_t half = filter->len / 2;
    size_t set_bits = 0;
    for (size_t i = 0; i < half; i++) {
        set_bits += __builtin_popcount(filter->data[i] | filter->data[half + i]);
    }
    if (half < BYTES_MIN || set_bits > 4 * half) {
        return false;
    }
    for (size_t i = 0; i < half; i++) {
        filter->data[i] |= filter->data[half + i];
    }
    g_byte_array_set_size(filter, half);
    return true;
}

/* Ids repeat, so it starts with room for all to differ, and is folded to fit. */
void trace_filter_make(GByteArray *filter, const uint64_t *lows, size_t count)
{
    size_t size = MAX((size_t)2 << g_bit_storage(count - 1), BYTES_MIN);
    uint8_t *bytes = memset(g_byte_array_set_size(filter, size)->data, 0, size);
    bool has_any = false;
    for (size_t i = 0; i < count; i++) {
        if (lows[i] == 0) {
            continue;
        }
        has_any = true;
        uint64_t hash = XXH3_64bits(&lows[i], sizeof *lows);
        for (size_t number = 0; number < PROBES; number++) {
            size_t bit = probe(hash, number, size);
            bytes[bit / 8] |= 1 << bit % 8;
        }
    }
    g_byte_array_set_size(filter, has_any ? size : 0);
    while (fold(filter)) {
    }
}

bool trace_filter_may_hold(const uint8_t *filter, size_t size, uint64_t low)
{
    if (low == 0 || size == 0) {
        return low == 0;
    }
    uint64_t hash = XXH3_64bits(&low, sizeof low);
    for (size_t number = 0; number < PROBES; number++) {
        size_t bit = probe(hash, number, size);
        if ((filter[bit / 8] >> bit % 8 & 1) == 0) {
            return false;
        }
    }
    return true;
}
