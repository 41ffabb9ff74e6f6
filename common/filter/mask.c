#include "common/filter/mask.h"

#include "common/base/vector.h"

#include <pthread.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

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

#ifdef __x86_64__

/* All ones for each of four values that lies outside. AVX2 compares only signed numbers, so both
 * bounds come with their top bit flipped. */
AVX2 static inline __m256i find_outside(const uint64_t *values, __m256i low, __m256i width)
{
    __m256i offsets = _mm256_sub_epi64(_mm256_loadu_si256((const __m256i *)values), low);
    return _mm256_cmpgt_epi64(offsets, width);
}

/* Returns how many it has done. The compiler's own vector code takes twice as long to narrow the
 * verdicts to bytes. */
AVX2 static size_t keep_integers_by_32(uint8_t *mask, const uint64_t *values, size_t count,
                                       int64_t low, uint64_t width)
{
    __m256i lows = _mm256_set1_epi64x(low ^ INT64_MIN);
    __m256i widths = _mm256_set1_epi64x((int64_t)width ^ INT64_MIN);
    /* Packing works within each half of a vector, which these two undo. */
    __m256i order = _mm256_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15, 0, 1, 8,
                                     9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
    size_t done = 0;
    for (; done + 32 <= count; done += 32) {
        __m256i eights[4];
        for (size_t i = 0; i < 4; i++) {
            eights[i] = _mm256_packs_epi32(find_outside(values + done + 8 * i, lows, widths),
                                           find_outside(values + done + 8 * i + 4, lows, widths));
        }
        __m256i outside = _mm256_packs_epi16(_mm256_packs_epi32(eights[0], eights[1]),
                                             _mm256_packs_epi32(eights[2], eights[3]));
        outside = _mm256_shuffle_epi8(_mm256_permute4x64_epi64(outside, 0xd8), order);
        __m256i *members = (__m256i *)(mask + done);
        _mm256_storeu_si256(members, _mm256_andnot_si256(outside, _mm256_loadu_si256(members)));
    }
    return done;
}

#endif

void mask_keep_integers(uint8_t *restrict mask, const uint64_t *restrict values, size_t count,
                        int64_t low, int64_t high)
{
    if (low > high) {
        memset(mask, 0, count);
        return;
    }
    uint64_t width = (uint64_t)high - (uint64_t)low;
    size_t done = 0;
#ifdef __x86_64__
    done =
        __builtin_cpu_supports("avx2") ? keep_integers_by_32(mask, values, count, low, width) : 0;
#endif
    for (size_t i = done; i < count; i++) {
        mask[i] &= values[i] - (uint64_t)low <= width;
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
#pragma GCC unroll 4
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
