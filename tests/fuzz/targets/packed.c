/* The columns of sealed blocks. An input is two bytes of a count and one of a step between wanted
 * rows. The rest is read as a column, whose zstd frames the seeds leave uncompressed. */
#include "proto/packed.h"
#include "tests/fuzz/fuzz.h"

enum {
    VALUES_MAX = 2048
};

static struct packer *packer;
static struct unpacker *unpacker;

/* Some rows must come out as they do with all. */
static void read_some(struct text column, const uint64_t *all, size_t count, size_t step)
{
    g_autofree uint32_t *rows = g_new(uint32_t, count);
    size_t row_count = 0;
    for (size_t row = (step - 1) % count; row < count; row += step) {
        rows[row_count++] = row;
    }
    g_autofree uint64_t *values = g_new(uint64_t, count);
    struct unpacking some = {values, count, rows, row_count, UINT64_MAX};
    bool is_read = unpacker_read(unpacker, (const uint8_t *)column.data, column.size, &some);
    REQUIRE(is_read || all == NULL);
    for (size_t i = 0; all != NULL && i < row_count; i++) {
        REQUIRE(values[rows[i]] == all[rows[i]]);
    }
}

/* Readers use such values as indexes, without checks of their own. */
static void read_bounded(struct text column, size_t count, uint64_t most)
{
    g_autofree uint64_t *values = g_new(uint64_t, count);
    struct unpacking to = {.values = values, .count = count, .most = most};
    bool is_read = unpacker_read(unpacker, (const uint8_t *)column.data, column.size, &to);
    uint64_t greatest = 0;
    for (size_t i = 0; is_read && i < count; i++) {
        greatest = MAX(greatest, values[i]);
    }
    REQUIRE(greatest <= most);
}

static void require_round_trip(const uint64_t *values, size_t count)
{
    g_autoptr(GByteArray) column = g_byte_array_new();
    packer_append(packer, values, count, column);
    g_autofree uint64_t *again = g_new(uint64_t, count);
    struct unpacking to = {.values = again, .count = count, .most = UINT64_MAX};
    REQUIRE(unpacker_read(unpacker, column->data, column->len, &to));
    REQUIRE(memcmp(values, again, count * sizeof *values) == 0);
}

FUZZ_TARGET(packed)
{
    if (packer == NULL) {
        packer = packer_new();
        unpacker = unpacker_new();
    }
    size_t low = fuzz_take_byte(&input);
    size_t count = 1 + (low | (size_t)fuzz_take_byte(&input) << 8) % VALUES_MAX;
    size_t step = 1 + (size_t)fuzz_take_byte(&input);
    g_autofree uint64_t *values = g_new(uint64_t, count);
    struct unpacking all = {.values = values, .count = count, .most = UINT64_MAX};
    bool is_read = unpacker_read(unpacker, (const uint8_t *)input.data, input.size, &all);
    read_some(input, is_read ? values : NULL, count, step);
    if (is_read) {
        read_bounded(input, count, MIN(values[step % count], INT64_MAX));
        require_round_trip(values, count);
    }
}
