#include "common/filter/mask.h"

#include "common/base/vector.h"

#include <pthread.h>
#include <string.h>

bool mask_is_empty(const uint8_t *mask, size_t count)
{
    return memchr(mask, 1, count) == NULL;
}

VECTORISED void mask_add(uint8_t *restrict mask, const uint8_t *restrict other, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        mask[i] |= other[i];
    }
}

VECTORISED void mask_remove(uint8_t *restrict mask, const uint8_t *restrict other, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        mask[i] &= other[i] ^ 1;
    }
}

VECTORISED void mask_keep_integers(uint8_t *restrict mask, const uint64_t *restrict values,
                                   size_t count, int64_t low, int64_t high)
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

VECTORISED void mask_keep_doubles(uint8_t *restrict mask, const uint64_t *restrict values,
                                  size_t count, double low, double high)
{
    for (size_t i = 0; i < count; i++) {
        double value = 0;
        memcpy(&value, &values[i], sizeof value);
        mask[i] &= (value >= low) & (value <= high);
    }
}

/* For each set of 8 rows, as bits: its members, and how many. */
static uint32_t members[256][8];
static uint8_t member_counts[256];

static void list_members(void)
{
    for (size_t set = 0; set < 256; set++) {
        for (uint32_t row = 0; row < 8; row++) {
            members[set][member_counts[set]] = row;
            member_counts[set] += set >> row & 1;
        }
    }
}

VECTORISED uint32_t mask_list(const uint8_t *restrict mask, uint32_t count, uint32_t *restrict rows)
{
    typedef uint32_t eight_rows __attribute__((vector_size(32)));
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_members);
    uint32_t found = 0;
    uint32_t at = 0;
    for (; at + 8 <= count; at += 8) {
        uint64_t bytes = 0;
        memcpy(&bytes, mask + at, sizeof bytes);
        /* The product has the low bit of each byte in its top byte. */
        size_t set = bytes * UINT64_C(0x0102040810204080) >> 56;
        eight_rows listed;
        memcpy(&listed, members[set], sizeof listed);
        listed += at;
        memcpy(rows + found, &listed, sizeof listed);
        found += member_counts[set];
    }
    for (; at < count; at++) {
        rows[found] = at;
        found += mask[at];
    }
    return found;
}
