#include "proto/narrow_bins.h"
#include "tests/unit/unit.h"

enum {
    BYTES = 256,
    /* The first symbol whose number has more than 25 bits of its own. */
    TOO_WIDE = 108,
};

typedef bool decoder(enum packed_method method, const uint8_t *symbols, const uint8_t *bytes,
                     size_t *bit, uint64_t origin, uint64_t *values);

/* As packed.h defines it, a bit at a time. */
static uint64_t take_number(uint8_t symbol, const uint8_t *bytes, size_t *bit)
{
    if (symbol < 8) {
        return symbol;
    }
    unsigned bits = symbol / 4U - 1;
    uint64_t number = (uint64_t)(4 + symbol % 4) << bits;
    for (unsigned i = 0; i < bits; i++, (*bit)++) {
        number |= (uint64_t)(bytes[*bit / 8] >> *bit % 8 & 1) << i;
    }
    return number;
}

static void fill(uint8_t *bytes, size_t count, int least, int end)
{
    for (size_t i = 0; i < count; i++) {
        bytes[i] = (uint8_t)g_rand_int_range(unit_random(), least, end);
    }
}

static void check_run(decoder *decode, bool has_vectors, int least_symbol, size_t first_bit)
{
    uint8_t bytes[BYTES];
    uint8_t symbols[NARROW_BINS_RUN];
    uint64_t values[NARROW_BINS_RUN];
    fill(bytes, BYTES, 0, 256);
    fill(symbols, NARROW_BINS_RUN, least_symbol, TOO_WIDE);
    uint64_t origin = UINT64_MAX - g_rand_int(unit_random()) / 64;

    size_t bit = first_bit;
    size_t expected_bit = first_bit;
    CHECK(decode(PACKED_BINS, symbols, bytes, &bit, origin, values) == has_vectors);
    for (size_t i = 0; has_vectors && i < NARROW_BINS_RUN; i++) {
        CHECK_INT(values[i], origin + take_number(symbols[i], bytes, &expected_bit));
    }
    CHECK_INT(bit, expected_bit);

    fill(symbols + g_rand_int_range(unit_random(), 0, NARROW_BINS_RUN), 1, TOO_WIDE, 256);
    bit = first_bit;
    CHECK(!decode(PACKED_BINS, symbols, bytes, &bit, origin, values));
    CHECK_INT(bit, first_bit);
}

TEST(each_decoder_reads_narrow_bins_and_leaves_wide_ones)
{
    for (int least_symbol = 0; least_symbol < TOO_WIDE; least_symbol++) {
        for (size_t first_bit = 0; first_bit < 8; first_bit++) {
#ifdef __x86_64__
            bool has_vectors = __builtin_cpu_supports("avx2");
            check_run(narrow_bins_read_avx2, has_vectors, least_symbol, first_bit);
#else
            bool has_vectors = false;
#endif
            check_run(narrow_bins_read, has_vectors, least_symbol, first_bit);
        }
    }
}
