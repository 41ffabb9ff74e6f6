/* Decodes the columns of packed.h. Queries spend most of their time here. */
#include "proto/packed.h"

#include "common/base/vector.h"
#include "proto/column.h"

#include <string.h>
#include <zstd.h>

enum {
    SYMBOLS = 256,
    BITS_MAX = 56,
    /* Bits are read without a check for a run of values, which touches at most RUN_BYTES. */
    RUN_VALUES = 64,
    RUN_BYTES = RUN_VALUES * BITS_MAX / 8 + 16,
    ARENA_BYTES = 64 << 20,
};

/* What each symbol stands for. */
struct bins {
    uint64_t starts[SYMBOLS];
    uint64_t masks[SYMBOLS];
    uint64_t bits[SYMBOLS];
};

struct unpacker {
    ZSTD_DCtx *decompressor;
    struct column_codec *planes;
    struct arena *arena;
    GByteArray *symbols;
    GArray *table;
    struct bins bins;
    struct bins steps;
};

/* A column, cut into its parts. */
struct parts {
    struct packed_header header;
    const uint8_t *first;
    const uint8_t *second;
    size_t second_bytes;
};

static void set_bin(struct bins *bins, unsigned symbol, uint64_t start, unsigned bits)
{
    bins->starts[symbol] = start;
    bins->masks[symbol] = (UINT64_C(1) << bits) - 1;
    bins->bits[symbol] = bits;
}

/* Symbols that no encoder writes are left standing for 0. */
static void fill_bins(struct unpacker *unpacker)
{
    for (unsigned symbol = 0; symbol < 4 * (BITS_MAX + 2); symbol++) {
        unsigned bits = symbol < 8 ? 0 : symbol / 4 - 1;
        set_bin(&unpacker->bins, symbol, (uint64_t)(symbol - 4 * bits) << bits, bits);
    }
    for (unsigned symbol = 0; symbol < 2 * (BITS_MAX + 2); symbol++) {
        unsigned bits = symbol < 4 ? 0 : symbol / 2 - 1;
        uint64_t start = (uint64_t)(symbol - 2 * bits) << bits;
        set_bin(&unpacker->steps, symbol, start, bits);
        set_bin(&unpacker->steps, 128 + symbol, 0 - start - (UINT64_C(1) << bits), bits);
    }
}

struct unpacker *unpacker_new(void)
{
    struct unpacker *unpacker = g_new0(struct unpacker, 1);
    unpacker->decompressor = ZSTD_createDCtx();
    unpacker->planes = column_codec_new();
    unpacker->arena = arena_new(ARENA_BYTES);
    unpacker->symbols = g_byte_array_new();
    unpacker->table = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    fill_bins(unpacker);
    return unpacker;
}

void unpacker_free(struct unpacker *unpacker)
{
    if (unpacker == NULL) {
        return;
    }
    ZSTD_freeDCtx(unpacker->decompressor);
    column_codec_free(unpacker->planes);
    arena_free(unpacker->arena);
    g_byte_array_unref(unpacker->symbols);
    g_array_unref(unpacker->table);
    g_free(unpacker);
}

static bool cut(const uint8_t *data, size_t size, struct parts *parts)
{
    if (size < sizeof parts->header) {
        return false;
    }
    memcpy(&parts->header, data, sizeof parts->header);
    size -= sizeof parts->header;
    if (parts->header.first_bytes > size) {
        return false;
    }
    parts->first = data + sizeof parts->header;
    parts->second = parts->first + parts->header.first_bytes;
    parts->second_bytes = size - parts->header.first_bytes;
    return true;
}

/* NULL if the first part does not hold exactly `count`. */
static const uint8_t *read_symbols(struct unpacker *unpacker, const struct parts *parts,
                                   size_t count)
{
    uint8_t *symbols = g_byte_array_set_size(unpacker->symbols, count)->data;
    size_t size = ZSTD_decompressDCtx(unpacker->decompressor, symbols, count, parts->first,
                                      parts->header.first_bytes);
    return size == count ? symbols : NULL;
}

VECTORISED static void widen_bytes(const uint8_t *restrict symbols, uint64_t origin,
                                   uint64_t *restrict values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        values[i] = origin + symbols[i];
    }
}

/* One store of 16 bytes gives both values of a byte. */
static void widen_nibbles(const uint8_t *restrict symbols, const uint64_t meanings[16],
                          uint64_t *restrict values, size_t count)
{
    uint64_t pairs[SYMBOLS][2];
    for (size_t symbol = 0; symbol < SYMBOLS; symbol++) {
        pairs[symbol][0] = meanings[symbol % 16];
        pairs[symbol][1] = meanings[symbol / 16];
    }
    for (size_t i = 0; i < count / 2; i++) {
        memcpy(values + 2 * i, pairs[symbols[i]], sizeof pairs[0]);
    }
    if (count % 2 != 0) {
        values[count - 1] = pairs[symbols[count / 2]][0];
    }
}

/* With a table of `table_count` values, they are indexes into it. */
static bool read_nibbles(struct unpacker *unpacker, const struct parts *parts,
                         const uint64_t *table, size_t table_count, uint64_t *values, size_t count)
{
    uint64_t meanings[16];
    for (size_t i = 0; i < 16; i++) {
        uint64_t value = parts->header.origin + i;
        meanings[i] = table == NULL ? value : table[MIN(value, table_count - 1)];
    }
    const uint8_t *symbols = read_symbols(unpacker, parts, (count + 1) / 2);
    if (symbols != NULL) {
        widen_nibbles(symbols, meanings, values, count);
    }
    return symbols != NULL;
}

/* Returns the bit after the last one that it took. */
VECTORISED static size_t read_run(const struct bins *bins, const uint8_t *restrict symbols,
                                  const uint8_t *restrict bytes, size_t bit,
                                  uint64_t *restrict numbers, size_t count)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint64_t word;
        memcpy(&word, bytes + bit / 8, sizeof word);
        numbers[i] = bins->starts[symbols[i]] + (word >> bit % 8 & bins->masks[symbols[i]]);
        bit += bins->bits[symbols[i]];
    }
    return bit;
}

static bool read_numbers(const struct bins *bins, const uint8_t *symbols, const struct parts *parts,
                         uint64_t *numbers, size_t count)
{
    const uint8_t *bytes = parts->second;
    size_t size = parts->second_bytes;
    uint8_t padded_tail[2 * RUN_BYTES];
    size_t bit = 0;
    for (size_t done = 0; done < count && bit <= 8 * size; done += RUN_VALUES) {
        if (bytes != padded_tail && size - bit / 8 < RUN_BYTES) {
            size -= bit / 8;
            memset(padded_tail, 0, sizeof padded_tail);
            bytes = memcpy(padded_tail, bytes + bit / 8, size);
            bit %= 8;
        }
        bit = read_run(bins, symbols + done, bytes, bit, numbers + done,
                       MIN(count - done, RUN_VALUES));
    }
    return bit <= 8 * size;
}

static bool read_binned(struct unpacker *unpacker, const struct parts *parts, uint64_t *values,
                        size_t count)
{
    bool has_steps = parts->header.method == PACKED_STEPS;
    uint64_t scale = parts->header.scale;
    uint64_t origin = parts->header.origin;
    /* The usual case needs no second pass. */
    bool is_direct = !has_steps && scale == 1;
    struct bins bins = has_steps ? unpacker->steps : unpacker->bins;
    for (size_t symbol = 0; is_direct && symbol < SYMBOLS; symbol++) {
        bins.starts[symbol] += origin;
    }
    const uint8_t *symbols = read_symbols(unpacker, parts, count);
    if (symbols == NULL || !read_numbers(&bins, symbols, parts, values, count)) {
        return false;
    }
    for (size_t i = 0; !is_direct && i < count; i++) {
        values[i] = origin + scale * values[i];
        origin = has_steps ? values[i] : origin;
    }
    return true;
}

static bool read_planes(struct unpacker *unpacker, const struct parts *parts, uint64_t *values,
                        size_t count)
{
    arena_reset(unpacker->arena);
    const Tailrace__Column *column = message_unpack(unpacker->arena, &tailrace__column__descriptor,
                                                    parts->first, parts->header.first_bytes);
    return column != NULL && column_decode(unpacker->planes, column, values, count);
}

static bool read_without_table(struct unpacker *unpacker, const struct parts *parts,
                               uint64_t *values, size_t count)
{
    const uint8_t *symbols = NULL;
    switch (parts->header.method) {
    case PACKED_CONSTANT:
        for (size_t i = 0; i < count; i++) {
            values[i] = parts->header.origin;
        }
        return true;
    case PACKED_BYTES:
        symbols = read_symbols(unpacker, parts, count);
        if (symbols != NULL) {
            widen_bytes(symbols, parts->header.origin, values, count);
        }
        return symbols != NULL;
    case PACKED_NIBBLES:
        return read_nibbles(unpacker, parts, NULL, 0, values, count);
    case PACKED_BINS:
    case PACKED_STEPS:
        return read_binned(unpacker, parts, values, count);
    case PACKED_PLANES:
        return read_planes(unpacker, parts, values, count);
    default:
        return false;
    }
}

static bool read_table(struct unpacker *unpacker, const struct parts *parts, uint64_t *values,
                       size_t count)
{
    size_t table_count = parts->header.scale;
    struct parts entries;
    struct parts indexes;
    if (table_count == 0 || table_count > count ||
        !cut(parts->first, parts->header.first_bytes, &entries) ||
        !cut(parts->second, parts->second_bytes, &indexes)) {
        return false;
    }
    uint64_t *table = (uint64_t *)g_array_set_size(unpacker->table, table_count)->data;
    if (!read_without_table(unpacker, &entries, table, table_count)) {
        return false;
    }
    if (indexes.header.method == PACKED_NIBBLES) {
        return read_nibbles(unpacker, &indexes, table, table_count, values, count);
    }
    if (!read_without_table(unpacker, &indexes, values, count)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = table[MIN(values[i], table_count - 1)];
    }
    return true;
}

bool unpacker_read(struct unpacker *unpacker, const uint8_t *data, size_t size, uint64_t *values,
                   size_t count)
{
    struct parts parts;
    if (count == 0 || !cut(data, size, &parts)) {
        return false;
    }
    return parts.header.method == PACKED_TABLE
               ? read_table(unpacker, &parts, values, count)
               : read_without_table(unpacker, &parts, values, count);
}
