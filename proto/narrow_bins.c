/* With AVX2 a vector has 32 symbols, one in each byte. Four neighbours are a quad: their bits lie
 * within 16 bytes, so one load and one shuffle bring each of them its own. */
#include "proto/narrow_bins.h"

#ifdef __x86_64__

#include "common/base/vector.h"

#include <immintrin.h>

enum {
    SYMBOLS = 32,
    QUADS = SYMBOLS / 4,
    /* Then a value's bits fit 4 bytes wherever in the first they start. */
    BITS_MAX = 25,
    /* A number starts with so many bits that its symbol gives, the sign among them. */
    LEAD_BITS = 4,
};

/* For each symbol, how to make its number. */
struct recipe {
    __m256i leads;  /* In the high half of the byte. */
    __m256i bytes;  /* Where its bits start, from those of its quad. */
    __m256i lefts;  /* The shift that puts them at the top of 32, */
    __m256i rights; /* and the one that puts them at the bottom, from under the lead. */
    uint32_t quad_bytes[QUADS];
};

AVX2 static inline __m256i each_byte(int byte)
{
    return _mm256_set1_epi8((char)byte);
}

/* A shuffle's indexes, the same for both halves. */
AVX2 static inline __m256i each_half(uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
    return _mm256_broadcastsi128_si256(_mm_setr_epi32((int)a, (int)b, (int)c, (int)d));
}

AVX2 static inline __m256i running_sums(__m256i items)
{
    items = _mm256_add_epi32(items, _mm256_slli_si256(items, 4));
    items = _mm256_add_epi32(items, _mm256_slli_si256(items, 8));
    /* Each half has its own so far. The lower one's total goes on the upper. */
    __m256i totals = _mm256_shuffle_epi32(items, 0xff);
    return _mm256_add_epi32(items, _mm256_permute2x128_si256(totals, totals, 0x08));
}

/* An octave of numbers has 1 << `octave_bits` symbols. Returns false if a number is too wide. */
AVX2 static inline bool plan(__m256i symbols, int octave_bits, uint32_t *bit, struct recipe *recipe)
{
    __m256i octaves = _mm256_and_si256(_mm256_srli_epi16(symbols, octave_bits), each_byte(63));
    __m256i bits = _mm256_subs_epu8(octaves, each_byte(1));
    if (_mm256_movemask_epi8(_mm256_cmpgt_epi8(bits, each_byte(BITS_MAX))) != 0) {
        return false;
    }
    __m256i leads = _mm256_sub_epi8(symbols, _mm256_slli_epi16(bits, octave_bits));
    leads = _mm256_xor_si256(leads, _mm256_cmpgt_epi8(each_byte(0), symbols));
    recipe->leads = _mm256_and_si256(_mm256_slli_epi16(leads, 8 - LEAD_BITS), each_byte(0xf0));

    __m256i ends_in_quad = _mm256_mullo_epi32(bits, each_byte(1));
    __m256i quad_bits = _mm256_srli_epi32(ends_in_quad, 24);
    __m256i quad_ends = running_sums(quad_bits);
    __m256i quad_starts =
        _mm256_add_epi32(_mm256_sub_epi32(quad_ends, quad_bits), _mm256_set1_epi32((int)*bit));
    *bit += (uint32_t)_mm256_extract_epi32(quad_ends, QUADS - 1);
    _mm256_storeu_si256((__m256i *)recipe->quad_bytes, _mm256_srli_epi32(quad_starts, 3));

    __m256i skipped = _mm256_shuffle_epi8(_mm256_and_si256(quad_starts, each_byte(7)),
                                          each_half(0, 0x04040404, 0x08080808, 0x0c0c0c0c));
    __m256i starts = _mm256_add_epi8(_mm256_sub_epi8(ends_in_quad, bits), skipped);
    recipe->bytes = _mm256_and_si256(_mm256_srli_epi16(starts, 3), each_byte(31));
    recipe->lefts = _mm256_sub_epi8(_mm256_sub_epi8(each_byte(32), bits),
                                    _mm256_and_si256(starts, each_byte(7)));
    recipe->rights = _mm256_sub_epi8(each_byte(32 - LEAD_BITS), bits);
    return true;
}

/* Makes the numbers of a quad in the lower half, and of its like in the upper. */
AVX2 static inline void make_quads(const struct recipe *recipe, size_t quad, const uint8_t *bytes,
                                   int32_t *numbers)
{
    /* Each gives a number of 32 bits its symbol's byte: four times; lowest; highest. */
    __m256i to_all =
        _mm256_add_epi8(each_half(0, 0x01010101, 0x02020202, 0x03030303), each_byte(4 * (int)quad));
    __m256i to_lowest = _mm256_or_si256(to_all, _mm256_set1_epi32((int)0x80808000));
    __m256i to_highest = _mm256_or_si256(to_all, _mm256_set1_epi32(0x00808080));

    __m256i source = _mm256_loadu2_m128i((const __m128i *)(bytes + recipe->quad_bytes[quad + 4]),
                                         (const __m128i *)(bytes + recipe->quad_bytes[quad]));
    __m256i picks =
        _mm256_add_epi8(_mm256_shuffle_epi8(recipe->bytes, to_all), _mm256_set1_epi32(0x03020100));
    __m256i made = _mm256_shuffle_epi8(source, picks);
    made = _mm256_sllv_epi32(made, _mm256_shuffle_epi8(recipe->lefts, to_lowest));
    made = _mm256_or_si256(_mm256_srli_epi32(made, LEAD_BITS),
                           _mm256_shuffle_epi8(recipe->leads, to_highest));
    made = _mm256_srav_epi32(made, _mm256_shuffle_epi8(recipe->rights, to_lowest));
    _mm256_storeu2_m128i((__m128i *)(numbers + 4 * (quad + 4)), (__m128i *)(numbers + 4 * quad),
                         made);
}

AVX2 static inline bool read_numbers(const uint8_t *symbols, int octave_bits, const uint8_t *bytes,
                                     size_t *bit, int32_t *numbers)
{
    struct recipe recipes[NARROW_BINS_RUN / SYMBOLS];
    uint32_t end_bit = *bit % 8;
    for (size_t i = 0; i < G_N_ELEMENTS(recipes); i++) {
        __m256i some = _mm256_loadu_si256((const __m256i *)(symbols + SYMBOLS * i));
        if (!plan(some, octave_bits, &end_bit, &recipes[i])) {
            return false;
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(recipes); i++) {
        for (size_t quad = 0; quad < QUADS / 2; quad++) {
            make_quads(&recipes[i], quad, bytes + *bit / 8, numbers + SYMBOLS * i);
        }
    }
    *bit += end_bit - *bit % 8;
    return true;
}

AVX2 static bool read_bins(const uint8_t *symbols, const uint8_t *bytes, size_t *bit,
                           uint64_t origin, uint64_t *values)
{
    int32_t numbers[NARROW_BINS_RUN];
    if (!read_numbers(symbols, 2, bytes, bit, numbers)) {
        return false;
    }
    for (size_t i = 0; i < NARROW_BINS_RUN; i += 4) {
        __m256i wide = _mm256_cvtepi32_epi64(_mm_loadu_si128((const __m128i *)(numbers + i)));
        _mm256_storeu_si256((__m256i *)(values + i),
                            _mm256_add_epi64(wide, _mm256_set1_epi64x((int64_t)origin)));
    }
    return true;
}

AVX2 static bool read_steps(const uint8_t *symbols, const uint8_t *bytes, size_t *bit, uint64_t sum,
                            uint64_t *values)
{
    int32_t numbers[NARROW_BINS_RUN];
    if (!read_numbers(symbols, 1, bytes, bit, numbers)) {
        return false;
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < NARROW_BINS_RUN; i++) {
        sum += (uint64_t)(int64_t)numbers[i];
        values[i] = sum;
    }
    return true;
}

/* Here the bits of 16 numbers lie within one vector, any of whose bytes a shuffle can reach. */
AVX512 static inline __m512i take_sixteen(__m512i symbols, const uint8_t *bytes, size_t *bit)
{
    __m512i zero = _mm512_setzero_si512();
    __m512i one = _mm512_set1_epi32(1);
    __m512i bits = _mm512_subs_epu8(_mm512_srli_epi32(symbols, 2), one);
    __m512i leads = _mm512_sub_epi32(symbols, _mm512_slli_epi32(bits, 2));

    __m512i ends = _mm512_add_epi32(bits, _mm512_alignr_epi32(bits, zero, 16 - 1));
    ends = _mm512_add_epi32(ends, _mm512_alignr_epi32(ends, zero, 16 - 2));
    ends = _mm512_add_epi32(ends, _mm512_alignr_epi32(ends, zero, 16 - 4));
    ends = _mm512_add_epi32(ends, _mm512_alignr_epi32(ends, zero, 16 - 8));
    __m512i starts =
        _mm512_add_epi32(_mm512_sub_epi32(ends, bits), _mm512_set1_epi32((int)(*bit % 8)));

    __m512i picks = _mm512_mullo_epi32(_mm512_srli_epi32(starts, 3), _mm512_set1_epi8(1));
    picks = _mm512_add_epi32(picks, _mm512_set1_epi32(0x03020100));
    __m512i words = _mm512_permutexvar_epi8(picks, _mm512_loadu_si512(bytes + *bit / 8));
    words = _mm512_srlv_epi32(words, _mm512_and_si512(starts, _mm512_set1_epi32(7)));
    words = _mm512_andnot_si512(_mm512_sllv_epi32(_mm512_set1_epi32(-1), bits), words);
    *bit += (uint32_t)_mm_extract_epi32(_mm512_extracti32x4_epi32(ends, 3), 3);
    return _mm512_or_si512(_mm512_sllv_epi32(leads, bits), words);
}

AVX512 static bool read_bins_by_16(const uint8_t *symbols, const uint8_t *bytes, size_t *bit,
                                   uint64_t origin, uint64_t *values)
{
    __m512i too_wide = _mm512_set1_epi8(4 * (BITS_MAX + 2));
    if (_mm512_cmpge_epu8_mask(_mm512_loadu_si512(symbols), too_wide) != 0) {
        return false;
    }
    __m512i origins = _mm512_set1_epi64((int64_t)origin);
    size_t at = *bit;
    for (size_t i = 0; i < NARROW_BINS_RUN; i += 16) {
        __m512i some = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)(symbols + i)));
        __m512i numbers = take_sixteen(some, bytes, &at);
        __m512i lower = _mm512_cvtepu32_epi64(_mm512_castsi512_si256(numbers));
        __m512i upper = _mm512_cvtepu32_epi64(_mm512_extracti64x4_epi64(numbers, 1));
        _mm512_storeu_si512(values + i, _mm512_add_epi64(lower, origins));
        _mm512_storeu_si512(values + i + 8, _mm512_add_epi64(upper, origins));
    }
    *bit = at;
    return true;
}

bool narrow_bins_read(enum packed_method method, const uint8_t *symbols, const uint8_t *bytes,
                      size_t *bit, uint64_t origin, uint64_t *values)
{
    if (method == PACKED_BINS && __builtin_cpu_supports("avx512vbmi")) {
        return read_bins_by_16(symbols, bytes, bit, origin, values);
    }
    return narrow_bins_read_avx2(method, symbols, bytes, bit, origin, values);
}

bool narrow_bins_read_avx2(enum packed_method method, const uint8_t *symbols, const uint8_t *bytes,
                           size_t *bit, uint64_t origin, uint64_t *values)
{
    if (!__builtin_cpu_supports("avx2")) {
        return false;
    }
    return method == PACKED_BINS ? read_bins(symbols, bytes, bit, origin, values)
                                 : read_steps(symbols, bytes, bit, origin, values);
}

#else

bool narrow_bins_read(enum packed_method method G_GNUC_UNUSED, const uint8_t *symbols G_GNUC_UNUSED,
                      const uint8_t *bytes G_GNUC_UNUSED, size_t *bit G_GNUC_UNUSED,
                      uint64_t origin G_GNUC_UNUSED, uint64_t *values G_GNUC_UNUSED)
{
    return false;
}

#endif
