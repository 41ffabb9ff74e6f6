#include "proto/packed.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>

enum shape {
    CONSTANT,
    FEW_SMALL,
    MANY_SMALL,
    LOGNORMAL,
    CLOCK,
    COARSE_CLOCK,
    RESTARTING_CLOCK,
    FEW_WIDE,
    REPEATED_IDS,
    NOISE,
    ANY_WIDTH,
    SHAPES,
};

static uint64_t random_bits(void)
{
    return (uint64_t)g_rand_int(unit_random()) << 32 | g_rand_int(unit_random());
}

static uint64_t below(uint64_t end)
{
    return random_bits() % end;
}

static double normal(void)
{
    double radius = sqrt(-2 * log(1 - g_rand_double(unit_random())));
    return radius * cos(2 * G_PI * g_rand_double(unit_random()));
}

static uint64_t next_value(enum shape shape, const uint64_t *values, size_t at, uint64_t base)
{
    uint64_t last = at == 0 ? base : values[at - 1];
    switch (shape) {
    case FEW_SMALL:
        return base + below(11);
    case MANY_SMALL:
        return base + below(256);
    case LOGNORMAL:
        return base + (uint64_t)(1000 * exp(normal()));
    case CLOCK:
        return last + (uint64_t)(-10000 * log(1 - g_rand_double(unit_random())));
    case COARSE_CLOCK:
        return last + 1000 * below(500) - 1000;
    case RESTARTING_CLOCK:
        return at % 100 == 0 ? base : last + below(20000000);
    case FEW_WIDE:
        return base * below(9);
    case REPEATED_IDS:
        return at < 30 || below(10) == 0 ? random_bits() : values[at - 1 - below(30)];
    case NOISE:
        return random_bits();
    case ANY_WIDTH:
        return base + (random_bits() >> below(64) >> base % 12);
    default:
        return base;
    }
}

static GByteArray *pack_shape(enum shape shape, uint64_t *values, size_t count, uint64_t base)
{
    for (size_t at = 0; at < count; at++) {
        values[at] = next_value(shape, values, at, base);
    }
    struct packer *packer = packer_new();
    GByteArray *packed = g_byte_array_new();
    packer_append(packer, values, count, packed);
    packer_free(packer);
    return packed;
}

/* From memory of its exact size, so that a sanitizer sees any read past it. */
static bool unpack(const GByteArray *packed, size_t size, struct unpacking to)
{
    g_autofree uint8_t *data = g_memdup2(packed->data, size);
    struct unpacker *unpacker = unpacker_new();
    bool done = unpacker_read(unpacker, data, size, &to);
    unpacker_free(unpacker);
    return done;
}

/* They come back, unless the greatest of them is above what is allowed. */
static void check_rows(const GByteArray *packed, const uint64_t *values, struct unpacking to)
{
    memset(to.values, 0xff, to.count * sizeof *values);
    for (size_t i = 0; i < unpacking_count(&to); i++) {
        to.most = MAX(to.most, values[unpacking_row(&to, i)]);
    }
    CHECK(unpack(packed, packed->len, to));
    for (size_t i = 0; i < unpacking_count(&to); i++) {
        CHECK_INT(to.values[unpacking_row(&to, i)], values[unpacking_row(&to, i)]);
    }
    CHECK(to.most-- == 0 || !unpack(packed, packed->len, to));
}

TEST(every_column_comes_back_exactly_and_every_method_is_used)
{
    static const size_t counts[] = {1, 2, 3, 63, 64, 65, 1000, 16384};
    const uint64_t bases[] = {0, INT64_MAX - 100, INT64_MIN, UINT64_MAX - 5, random_bits()};
    unsigned methods = 0;
    for (size_t round = 0; round < SHAPES * G_N_ELEMENTS(counts) * G_N_ELEMENTS(bases); round++) {
        size_t count = counts[round % G_N_ELEMENTS(counts)];
        g_autofree uint64_t *values = g_new(uint64_t, count);
        g_autofree uint64_t *back = g_new(uint64_t, count);
        g_autoptr(GByteArray) packed =
            pack_shape(round % SHAPES, values, count, bases[round % G_N_ELEMENTS(bases)]);
        check_rows(packed, values, (struct unpacking){.values = back, .count = count});
        g_autofree uint32_t *rows = g_new(uint32_t, count);
        struct unpacking some = {back, count, rows, 0, 0};
        for (size_t row = below(count); row < count; row += 1 + below(100)) {
            rows[some.row_count++] = row;
        }
        check_rows(packed, values, some);
        methods |= 1U << packed->data[0];
    }
    CHECK_INT(methods, (2U << PACKED_TABLE) - 1);
}

TEST(bins_of_every_width_come_back)
{
    enum {
        COUNT = 1000
    };
    uint64_t values[COUNT];
    uint64_t back[COUNT];
    struct packer *packer = packer_new();
    for (unsigned bits = 9; bits <= 58; bits++) {
        /* Runs of the widest numbers, and others of any width. */
        for (size_t i = 0; i < COUNT; i++) {
            uint64_t widest = UINT64_C(1) << (bits - 1) | random_bits() >> (65 - bits);
            values[i] = 77 + (i % 100 < 20 ? widest : widest >> below(bits + 1));
        }
        g_autoptr(GByteArray) packed = g_byte_array_new();
        packer_append(packer, values, COUNT, packed);
        CHECK_INT(packed->data[0], PACKED_BINS);
        check_rows(packed, values, (struct unpacking){.values = back, .count = COUNT});
    }
    packer_free(packer);
}

TEST(steps_of_every_width_and_sign_come_back)
{
    enum {
        COUNT = 1000
    };
    uint64_t values[COUNT];
    uint64_t back[COUNT];
    struct packer *packer = packer_new();
    for (unsigned bits = 4; bits <= 40; bits++) {
        /* Runs of the widest steps, up and down, and then a climb in steps of any width. */
        values[0] = 77;
        for (size_t i = 1; i < COUNT; i++) {
            uint64_t widest = UINT64_C(1) << (bits - 1) | random_bits() >> (65 - bits);
            uint64_t step = i % 100 < 40 ? widest : widest >> below(bits + 1);
            values[i] = values[i - 1] + (i % 100 < 10 || below(9) == 0 ? ~step : step);
        }
        g_autoptr(GByteArray) packed = g_byte_array_new();
        packer_append(packer, values, COUNT, packed);
        CHECK_INT(packed->data[0], PACKED_STEPS);
        check_rows(packed, values, (struct unpacking){.values = back, .count = COUNT});
    }
    packer_free(packer);
}

TEST(columns_take_little_more_than_their_entropy)
{
    enum {
        COUNT = 16384
    };
    static const struct {
        enum shape shape;
        double entropy_bits;
    } cases[] = {{FEW_SMALL, 3.46}, {LOGNORMAL, 12.01},   {CLOCK, 14.73},
                 {FEW_WIDE, 3.17},  {COARSE_CLOCK, 8.97}, {NOISE, 64}};
    g_autofree uint64_t *values = g_new(uint64_t, COUNT);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GByteArray) packed =
            pack_shape(cases[i].shape, values, COUNT, UINT64_C(1800000000123456789));
        CHECK(8.0 * packed->len / COUNT < cases[i].entropy_bits + 0.25);
    }
}

TEST(a_cut_column_is_refused_and_a_changed_one_stays_within_bounds)
{
    enum {
        COUNT = 700
    };
    g_autofree uint64_t *values = g_new(uint64_t, COUNT);
    const struct unpacking all = {values, COUNT, NULL, 0, UINT64_MAX};
    const struct unpacking some = {values, COUNT, (const uint32_t[]){3, 300, COUNT - 1}, 3,
                                   UINT64_MAX};
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        g_autoptr(GByteArray) packed = pack_shape(shape, values, COUNT, random_bits());
        CHECK(!unpack(packed, packed->len - 1, all));
        for (int round = 0; round < 300; round++) {
            CHECK(!unpack(packed, below(packed->len), all));
            size_t at = below(round % 2 == 0 ? packed->len : MIN(packed->len, 64));
            uint8_t before = packed->data[at];
            packed->data[at] = below(256);
            (void)unpack(packed, packed->len, round % 3 == 0 ? some : all);
            packed->data[at] = before;
        }
    }
}
