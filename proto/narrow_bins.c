#include "proto/narrow_bins.h"

#include <glib.h>

#ifdef __x86_64__

#include <immintrin.h>

enum {
    /* Then a number fits 32 bits, and the bits of eight fit one load at any alignment. */
    BITS_MAX = 29
};

bool narrow_bins_serve(uint8_t greatest_symbol)
{
    return greatest_symbol / 4 - 1 <= BITS_MAX && __builtin_cpu_supports("avx2");
}

__attribute__((target("avx2"))) static inline __m256i running_sums(__m256i items)
{
    items = _mm256_add_epi32(items, _mm256_slli_si256(items, 4));
    items = _mm256_add_epi32(items, _mm256_slli_si256(items, 8));
    /* Each half has its own so far. The lower one's total goes on the upper. */
    __m256i totals = _mm256_shuffle_epi32(items, 0xff);
    return _mm256_add_epi32(items, _mm256_permute2x128_si256(totals, totals, 0x08));
}

/* The 32 bits from each of the offsets on. A shift by 32 gives 0. */
__attribute__((target("avx2"))) static inline __m256i bits_at(__m256i words, __m256i offsets)
{
    __m256i word = _mm256_srli_epi32(offsets, 5);
    __m256i shift = _mm256_and_si256(offsets, _mm256_set1_epi32(31));
    __m256i low = _mm256_permutevar8x32_epi32(words, word);
    __m256i high = _mm256_permutevar8x32_epi32(words, _mm256_add_epi32(word, _mm256_set1_epi32(1)));
    return _mm256_or_si256(_mm256_srlv_epi32(low, shift),
                           _mm256_sllv_epi32(high, _mm256_sub_epi32(_mm256_set1_epi32(32), shift)));
}

__attribute__((target("avx2"))) size_t narrow_bins_read(const uint8_t *symbols,
                                                        const uint8_t *bytes, size_t bit,
                                                        uint64_t origin, uint64_t *values,
                                                        size_t count)
{
    const __m256i one = _mm256_set1_epi32(1);
    const __m256i origins = _mm256_set1_epi64x((int64_t)origin);
    for (size_t i = 0; i < count; i += 8) {
        __m256i symbol = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(symbols + i)));
        __m256i bits = _mm256_subs_epu16(_mm256_srli_epi32(symbol, 2), one);
        __m256i ends = running_sums(bits);
        __m256i offsets =
            _mm256_add_epi32(_mm256_sub_epi32(ends, bits), _mm256_set1_epi32((int)(bit % 8)));
        __m256i rest = bits_at(_mm256_loadu_si256((const __m256i *)(bytes + bit / 8)), offsets);
        bit += (uint32_t)_mm256_extract_epi32(ends, 7);

        __m256i start =
            _mm256_sllv_epi32(_mm256_sub_epi32(symbol, _mm256_slli_epi32(bits, 2)), bits);
        __m256i mask = _mm256_sub_epi32(_mm256_sllv_epi32(one, bits), one);
        __m256i numbers = _mm256_or_si256(start, _mm256_and_si256(rest, mask));
        __m256i lower = _mm256_cvtepu32_epi64(_mm256_castsi256_si128(numbers));
        __m256i upper = _mm256_cvtepu32_epi64(_mm256_extracti128_si256(numbers, 1));
        _mm256_storeu_si256((__m256i *)(values + i), _mm256_add_epi64(lower, origins));
        _mm256_storeu_si256((__m256i *)(values + i + 4), _mm256_add_epi64(upper, origins));
    }
    return bit;
}

#else

bool narrow_bins_serve(uint8_t greatest_symbol G_GNUC_UNUSED)
{
    return false;
}

size_t narrow_bins_read(const uint8_t *symbols G_GNUC_UNUSED, const uint8_t *bytes G_GNUC_UNUSED,
                        size_t bit G_GNUC_UNUSED, uint64_t origin G_GNUC_UNUSED,
                        uint64_t *values G_GNUC_UNUSED, size_t count G_GNUC_UNUSED)
{
    g_assert_not_reached();
}

#endif
