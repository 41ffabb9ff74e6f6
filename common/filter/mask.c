#include "common/filter/mask.h"

#include <string.h>

bool mask_is_empty(const uint8_t *mask, size_t count)
{
    return memchr(mask, 1, count) == NULL;
}

void mask_add(uint8_t *restrict mask, const uint8_t *restrict other, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        mask[i] |= other[i];
    }
}

void mask_remove(uint8_t *restrict mask, const uint8_t *restrict other, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        mask[i] &= other[i] ^ 1;
    }
}

void mask_keep_integers(uint8_t *restrict mask, const uint64_t *restrict values, size_t count,
                        int64_t low, int64_t high)
{
    if (low > high) {
        memset(mask, 0, count);
        return;
    }
    uint64_t width = (uint64_t)high - (uint64_t)low;
    for (size_t i = 0; i < count; i++) {
        /* offset > width, as the borrow of a subtraction: SSE2 cannot compare 64-bit integers. */
        uint64_t offset = values[i] - (uint64_t)low;
        uint64_t borrow = (~width & offset) | (~(width ^ offset) & (width - offset));
        mask[i] &= (uint8_t)(~borrow >> 63);
    }
}

void mask_keep_doubles(uint8_t *restrict mask, const uint64_t *restrict values, size_t count,
                       double low, double high)
{
    for (size_t i = 0; i < count; i++) {
        double value = 0;
        memcpy(&value, &values[i], sizeof value);
        mask[i] &= (value >= low) & (value <= high);
    }
}

uint32_t mask_list(const uint8_t *restrict mask, uint32_t count, uint32_t *restrict rows)
{
    enum {
        RUN = 64
    };
    uint32_t found = 0;
    const uint8_t *end = mask + count;
    /* memchr() leaps over the gaps of a selective filter; the runs keep its calls few. */
    for (const uint8_t *at = mask; (at = memchr(at, 1, (size_t)(end - at))) != NULL;) {
        const uint8_t *run_end = end - at > RUN ? at + RUN : end;
        for (; at < run_end; at++) {
            rows[found] = (uint32_t)(at - mask);
            found += *at;
        }
    }
    return found;
}
