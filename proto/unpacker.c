/* Decodes the columns of packed.h. Queries spend most of their time here. */
#include "proto/packed.h"

#include "common/base/vector.h"
#include "proto/column.h"
#include "proto/narrow_bins.h"

#include <string.h>
#include <zstd.h>

enum {
    SYMBOLS = 256,
    BITS_MAX = 56,
    BIN_SYMBOLS = 4 * (BITS_MAX + 2),
    /* Bits are read without a check for a run of values, which touches at most RUN_BYTES. */
    RUN_VALUES = NARROW_BINS_RUN,
    RUN_BYTES = RUN_VALUES * BITS_MAX / 8 + 16,
    ARENA_BYTES = 64 << 20,
};

/* What each symbol stands for. */
struct bins {
    uint64_t starts[SYMBOLS];
    uint8_t bits[SYMBOLS];
};

struct unpacker {
    ZSTD_DCtx *decompressor;
    struct column_codec *planes;
    struct arena *arena;
    GByteArray *symbols;
    GArray *table;
    struct bins bins;
    struct bins steps;
    /* No value of the last column is above it. Often that saves looking at them all. */
    uint64_t bound;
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
    bins->bits[symbol] = bits;
}

/* Symbols that no encoder writes are left standing for 0. */
static void fill_bins(struct unpacker *unpacker)
{
    for (unsigned symbol = 0; symbol < BIN_SYMBOLS; symbol++) {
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

VECTORISED static uint8_t find_greatest_symbol(const uint8_t *symbols, size_t count)
{
    uint8_t greatest = 0;
    for (size_t i = 0; i < count; i++) {
        greatest = MAX(greatest, symbols[i]);
    }
    return greatest;
}

static uint64_t capped(unsigned __int128 number)
{
    return (uint64_t)MIN(number, UINT64_MAX);
}

/* Small symbols. */

VECTORISED static void widen_bytes(const uint8_t *restrict symbols, uint64_t origin,
                                   uint64_t *restrict values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        values[i] = origin + symbols[i];
    }
}

static bool read_bytes(struct unpacker *unpacker, const struct parts *parts,
                       const struct unpacking *to)
{
    uint64_t origin = parts->header.origin;
    const uint8_t *symbols = read_symbols(unpacker, parts, to->count);
    if (symbols == NULL) {
        return false;
    }
    if (to->rows == NULL) {
        widen_bytes(symbols, origin, to->values, to->count);
        unpacker->bound =
            capped((unsigned __int128)origin + find_greatest_symbol(symbols, to->count));
    }
    for (size_t i = 0; to->rows != NULL && i < to->row_count; i++) {
        to->values[to->rows[i]] = origin + symbols[to->rows[i]];
    }
    return true;
}

/* One store of 16 bytes gives both values of a byte. */
NOT_VECTORISED static void widen_nibbles(const uint8_t *restrict symbols,
                                         const uint64_t meanings[16], uint64_t *restrict values,
                                         size_t count)
{
    uint64_t pairs[SYMBOLS][2];
    for (size_t symbol = 0; symbol < SYMBOLS; symbol++) {
        pairs[symbol][0] = meanings[symbol % 16];
        pairs[symbol][1] = meanings[symbol / 16];
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < count / 2; i++) {
        memcpy(values + 2 * i, pairs[symbols[i]], sizeof pairs[0]);
    }
    if (count % 2 != 0) {
        values[count - 1] = pairs[symbols[count / 2]][0];
    }
}

/* With a table of `table_count` values, they are indexes into it. */
static bool read_nibbles(struct unpacker *unpacker, const struct parts *parts,
                         const uint64_t *table, size_t table_count, const struct unpacking *to)
{
    uint64_t meanings[16];
    unpacker->bound = 0;
    for (size_t i = 0; i < 16; i++) {
        uint64_t value = parts->header.origin + i;
        meanings[i] = table == NULL ? value : table[MIN(value, table_count - 1)];
        unpacker->bound = MAX(unpacker->bound, meanings[i]);
    }
    const uint8_t *symbols = read_symbols(unpacker, parts, (to->count + 1) / 2);
    if (symbols == NULL) {
        return false;
    }
    if (to->rows == NULL) {
        widen_nibbles(symbols, meanings, to->values, to->count);
    }
    for (size_t i = 0; to->rows != NULL && i < to->row_count; i++) {
        uint32_t row = to->rows[i];
        to->values[row] = meanings[symbols[row / 2] >> row % 2 * 4 & 15];
    }
    return true;
}

/* Bins. */

/* The second part, and how far it has been read. */
struct bit_reader {
    const uint8_t *bytes;
    size_t size;
    size_t bit;
    uint8_t padded_tail[2 * RUN_BYTES];
};

/* Makes sure that a run can be read without checks. False if the bits have run out. */
static bool prepare_run(struct bit_reader *reader)
{
    if (reader->bit > 8 * reader->size) {
        return false;
    }
    if (reader->bytes != reader->padded_tail && reader->size - reader->bit / 8 < RUN_BYTES) {
        reader->size -= reader->bit / 8;
        memset(reader->padded_tail, 0, sizeof reader->padded_tail);
        reader->bytes = memcpy(reader->padded_tail, reader->bytes + reader->bit / 8, reader->size);
        reader->bit %= 8;
    }
    return true;
}

static inline uint64_t take_number(const struct bins *bins, size_t symbol, const uint8_t *bytes,
                                   size_t *bit)
{
    uint64_t word;
    memcpy(&word, bytes + *bit / 8, sizeof word);
    unsigned bits = bins->bits[symbol];
    word >>= *bit % 8;
    *bit += bits;
    return bins->starts[symbol] + (word & ((UINT64_C(1) << bits) - 1));
}

VECTORISED static void read_run(const struct bins *bins, const uint8_t *restrict symbols,
                                struct bit_reader *reader, uint64_t origin,
                                uint64_t *restrict values, size_t count)
{
    const uint8_t *bytes = reader->bytes;
    size_t bit = reader->bit;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        values[i] = origin + take_number(bins, symbols[i], bytes, &bit);
    }
    reader->bit = bit;
}

/* Writes the running sum instead. */
VECTORISED static void sum_run(const struct bins *bins, const uint8_t *restrict symbols,
                               struct bit_reader *reader, uint64_t sum, uint64_t *restrict sums,
                               size_t count)
{
    const uint8_t *bytes = reader->bytes;
    size_t bit = reader->bit;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        sum += take_number(bins, symbols[i], bytes, &bit);
        sums[i] = sum;
    }
    reader->bit = bit;
}

/* Of PACKED_BINS, without a table, so that it is vector code. */
VECTORISED static size_t count_bits(const uint8_t *symbols, size_t count)
{
    uint32_t bits = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t quarter = symbols[i] / 4;
        bits += (uint8_t)(MAX(quarter, 1) - 1);
    }
    return bits;
}

/* Steps over the bits of the values that are not wanted. */
static bool read_some_bins(const struct bins *bins, const struct packed_header *header,
                           const uint8_t *symbols, struct bit_reader *reader,
                           const struct unpacking *to)
{
    for (size_t i = 0, next = 0; i < to->row_count; next = to->rows[i++] + 1) {
        uint32_t row = to->rows[i];
        reader->bit += count_bits(symbols + next, row - next);
        if (!prepare_run(reader)) {
            return false;
        }
        to->values[row] = header->origin + header->scale * take_number(bins, symbols[row],
                                                                       reader->bytes, &reader->bit);
    }
    return true;
}

/* Reads the first `count`. With a scale of 1 the origin goes in at once, and one pass does it. */
static bool read_first_bins(const struct bins *bins, const struct packed_header *header,
                            const uint8_t *symbols, struct bit_reader *reader, uint64_t *values,
                            size_t count)
{
    bool has_steps = header->method == PACKED_STEPS;
    uint64_t early_origin = header->scale == 1 ? header->origin : 0;
    for (size_t done = 0; done < count; done += RUN_VALUES) {
        size_t run = MIN(count - done, RUN_VALUES);
        uint64_t origin = has_steps && done > 0 ? values[done - 1] : early_origin;
        if (!prepare_run(reader)) {
            return false;
        }
        if (run == RUN_VALUES && narrow_bins_read(header->method, symbols + done, reader->bytes,
                                                  &reader->bit, origin, values + done)) {
            continue;
        }
        if (has_steps) {
            sum_run(bins, symbols + done, reader, origin, values + done, run);
        } else {
            read_run(bins, symbols + done, reader, origin, values + done, run);
        }
    }
    for (size_t i = 0; header->scale != 1 && i < count; i++) {
        values[i] = header->origin + header->scale * values[i];
    }
    return true;
}

static bool read_binned(struct unpacker *unpacker, const struct parts *parts,
                        const struct unpacking *to)
{
    const struct packed_header *header = &parts->header;
    const uint8_t *symbols = read_symbols(unpacker, parts, to->count);
    if (symbols == NULL) {
        return false;
    }
    /* count_bits() would give a later symbol bits, and the table gives it none. */
    uint8_t greatest = header->method == PACKED_BINS ? find_greatest_symbol(symbols, to->count) : 0;
    if (greatest >= BIN_SYMBOLS) {
        return false;
    }
    struct bit_reader reader = {parts->second, parts->second_bytes, 0, {0}};
    bool done = false;
    if (header->method == PACKED_STEPS) {
        size_t count = to->rows == NULL ? to->count : to->rows[to->row_count - 1] + 1;
        done = read_first_bins(&unpacker->steps, header, symbols, &reader, to->values, count);
    } else if (to->rows != NULL) {
        done = read_some_bins(&unpacker->bins, header, symbols, &reader, to);
    } else {
        done = read_first_bins(&unpacker->bins, header, symbols, &reader, to->values, to->count);
        unsigned __int128 end = (unsigned __int128)8 << greatest / 4;
        unpacker->bound = capped(header->origin + header->scale * end);
    }
    return done && reader.bit <= 8 * reader.size;
}

/* Whole columns. */

static bool read_planes(struct unpacker *unpacker, const struct parts *parts,
                        const struct unpacking *to)
{
    arena_reset(unpacker->arena);
    const Tailrace__Column *column = message_unpack(unpacker->arena, &tailrace__column__descriptor,
                                                    parts->first, parts->header.first_bytes);
    return column != NULL && column_decode(unpacker->planes, column, to->values, to->count);
}

static bool read_without_table(struct unpacker *unpacker, const struct parts *parts,
                               const struct unpacking *to)
{
    unpacker->bound = UINT64_MAX;
    switch (parts->header.method) {
    case PACKED_CONSTANT:
        unpacker->bound = parts->header.origin;
        for (size_t i = 0, count = to->count; i < count; i++) {
            to->values[i] = parts->header.origin;
        }
        return true;
    case PACKED_BYTES:
        return read_bytes(unpacker, parts, to);
    case PACKED_NIBBLES:
        return read_nibbles(unpacker, parts, NULL, 0, to);
    case PACKED_BINS:
    case PACKED_STEPS:
        return read_binned(unpacker, parts, to);
    case PACKED_PLANES:
        return read_planes(unpacker, parts, to);
    default:
        return false;
    }
}

static bool read_table(struct unpacker *unpacker, const struct parts *parts,
                       const struct unpacking *to)
{
    size_t table_count = parts->header.scale;
    struct parts entries;
    struct parts indexes;
    if (table_count == 0 || table_count > to->count ||
        !cut(parts->first, parts->header.first_bytes, &entries) ||
        !cut(parts->second, parts->second_bytes, &indexes)) {
        return false;
    }
    uint64_t *table = (uint64_t *)g_array_set_size(unpacker->table, table_count)->data;
    if (!read_without_table(unpacker, &entries,
                            &(struct unpacking){.values = table, .count = table_count})) {
        return false;
    }
    if (indexes.header.method == PACKED_NIBBLES) {
        return read_nibbles(unpacker, &indexes, table, table_count, to);
    }
    uint64_t bound = unpacker->bound;
    if (!read_without_table(unpacker, &indexes, to)) {
        return false;
    }
    unpacker->bound = bound;
    for (size_t i = 0; i < unpacking_count(to); i++) {
        uint64_t *value = &to->values[unpacking_row(to, i)];
        *value = table[MIN(*value, table_count - 1)];
    }
    return true;
}

VECTORISED static bool has_too_great(const struct unpacking *to)
{
    uint64_t too_great = 0;
    for (size_t i = 0, count = unpacking_count(to); i < count; i++) {
        too_great += to->values[unpacking_row(to, i)] > to->most;
    }
    return too_great > 0;
}

bool unpacker_read(struct unpacker *unpacker, const uint8_t *data, size_t size,
                   const struct unpacking *to)
{
    struct parts parts;
    if (to->count == 0 || !cut(data, size, &parts)) {
        return false;
    }
    bool done = parts.header.method == PACKED_TABLE ? read_table(unpacker, &parts, to)
                                                    : read_without_table(unpacker, &parts, to);
    return done && (unpacker->bound <= to->most || !has_too_great(to));
}
