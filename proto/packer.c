/* Chooses a method of packed.h for a column, and encodes it. */
#include "proto/packed.h"

#include "common/base/vector.h"
#include "proto/column.h"

#include <string.h>
#include <zstd.h>

enum {
    /* Wider numbers would not fit one unaligned 64-bit read. */
    BINNED_BITS_MAX = 58,
    SAMPLED_STEPS = 256,
    SAMPLED_PLANE_VALUES = 2048,
    /* Below this, bytes for each value, a table of many values is not worth looking for. */
    WIDE_BYTES = 3,
};

struct packer {
    ZSTD_CCtx *compressor;
    struct column_codec *planes;
    struct arena *arena;
    GByteArray *symbols;
    GByteArray *bits;
    GByteArray *other; /* A second candidate. */
    GArray *slots;     /* Of uint32_t: an index into `table`, plus one. */
    GArray *table;
    GArray *indexes;
};

struct range {
    uint64_t least;
    uint64_t width;
};

struct packer *packer_new(void)
{
    struct packer *packer = g_new(struct packer, 1);
    *packer = (struct packer){
        .compressor = ZSTD_createCCtx(),
        .planes = column_codec_new(),
        .arena = arena_new(SIZE_MAX),
        .symbols = g_byte_array_new(),
        .bits = g_byte_array_new(),
        .other = g_byte_array_new(),
        .slots = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
        .table = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .indexes = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
    };
    /* Chance matches among random symbols gain nothing and are slow to decode. With a tiny hash
     * table and a long least match, zstd finds little but real runs and cycles. */
    ZSTD_CCtx_setParameter(packer->compressor, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(packer->compressor, ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(packer->compressor, ZSTD_c_hashLog, 6);
    return packer;
}

void packer_free(struct packer *packer)
{
    if (packer == NULL) {
        return;
    }
    ZSTD_freeCCtx(packer->compressor);
    column_codec_free(packer->planes);
    arena_free(packer->arena);
    g_byte_array_unref(packer->symbols);
    g_byte_array_unref(packer->bits);
    g_byte_array_unref(packer->other);
    g_array_unref(packer->slots);
    g_array_unref(packer->table);
    g_array_unref(packer->indexes);
    g_free(packer);
}

static size_t begin_column(GByteArray *out)
{
    size_t start = out->len;
    g_byte_array_set_size(out, start + sizeof(struct packed_header));
    return start;
}

/* The first part is all that was appended since begin_column(). */
static void end_first_part(GByteArray *out, size_t start, struct packed_header header)
{
    header.first_bytes = out->len - start - sizeof header;
    memcpy(out->data + start, &header, sizeof header);
}

static void append_symbols(struct packer *packer, struct packed_header header, GByteArray *out)
{
    size_t start = begin_column(out);
    size_t at = out->len;
    size_t room = ZSTD_compressBound(packer->symbols->len);
    g_byte_array_set_size(out, at + room);
    size_t size = ZSTD_compress2(packer->compressor, out->data + at, room, packer->symbols->data,
                                 packer->symbols->len);
    if (ZSTD_isError(size)) {
        g_error("cannot compress a column: %s", ZSTD_getErrorName(size));
    }
    g_byte_array_set_size(out, at + size);
    end_first_part(out, start, header);
}

static struct range find_range(const uint64_t *values, size_t count)
{
    struct column_range range = column_find_range(values, count);
    return (struct range){(uint64_t)range.least, (uint64_t)range.greatest - (uint64_t)range.least};
}

VECTORISED static void append_small(struct packer *packer, const uint64_t *restrict values,
                                    size_t count, struct range range, GByteArray *out)
{
    struct packed_header header = {.method = PACKED_BYTES, .origin = range.least};
    uint8_t *restrict symbols = g_byte_array_set_size(packer->symbols, count + 1)->data;
    for (size_t i = 0; i < count; i++) {
        symbols[i] = (uint8_t)(values[i] - range.least);
    }
    symbols[count] = 0;
    if (range.width < 16) {
        header.method = PACKED_NIBBLES;
        count = (count + 1) / 2;
        for (size_t i = 0; i < count; i++) {
            symbols[i] = (uint8_t)(symbols[2 * i] | symbols[2 * i + 1] << 4);
        }
    }
    g_byte_array_set_size(packer->symbols, count);
    append_symbols(packer, header, out);
}

/* Bins. */

static inline unsigned bit_length(uint64_t number)
{
    return 64 - (unsigned)__builtin_clzll(number | 1);
}

static inline uint64_t magnitude(uint64_t step)
{
    return step ^ (0 - (step >> 63));
}

static bool prefers_steps(const uint64_t *values, size_t count, struct range range)
{
    size_t plain_bits = 0;
    size_t step_bits = 0;
    for (size_t i = 1; i < count; i += count / SAMPLED_STEPS + 1) {
        plain_bits += bit_length(values[i] - range.least);
        step_bits += bit_length(magnitude(values[i] - values[i - 1])) + 2;
    }
    return step_bits < plain_bits;
}

/* What divides every distance between values, as 1,000 does for a clock in microseconds. */
static uint32_t find_scale(const uint64_t *values, size_t count, struct range range)
{
    uint64_t scale = range.width;
    for (size_t i = 0; i < count && scale > 1; i++) {
        for (uint64_t rest = (values[i] - range.least) % scale; rest != 0;) {
            uint64_t next = scale % rest;
            scale = rest;
            rest = next;
        }
    }
    return scale <= UINT32_MAX ? (uint32_t)scale : 1;
}

struct bit_writer {
    uint8_t *at;
    uint64_t pending;
    unsigned pending_bits;
};

/* Writes 8 bytes at writer->at, whatever `bits` is. */
static inline void put_bits(struct bit_writer *writer, uint64_t number, unsigned bits)
{
    writer->pending |= (number & ((UINT64_C(1) << bits) - 1)) << writer->pending_bits;
    writer->pending_bits += bits;
    memcpy(writer->at, &writer->pending, sizeof writer->pending);
    writer->at += writer->pending_bits / 8;
    writer->pending >>= writer->pending_bits & ~7U;
    writer->pending_bits %= 8;
}

VECTORISED static void append_binned(struct packer *packer, const uint64_t *values, size_t count,
                                     struct range range, GByteArray *out)
{
    bool has_steps = prefers_steps(values, count, range);
    uint32_t scale = find_scale(values, count, range);
    uint64_t origin = has_steps ? values[0] : range.least;
    uint8_t *symbols = g_byte_array_set_size(packer->symbols, count)->data;
    struct bit_writer writer = {g_byte_array_set_size(packer->bits, 8 * count + 8)->data, 0, 0};
    unsigned kept_bits = has_steps ? 2 : 3;
    uint64_t before = origin;
    for (size_t i = 0; i < count; i++) {
        uint64_t number = values[i] - before;
        before = has_steps ? values[i] : origin;
        if (G_UNLIKELY(scale > 1)) {
            number = (uint64_t)((int64_t)number / scale);
        }
        uint64_t size = magnitude(number);
        unsigned bits = MAX(bit_length(size), kept_bits) - kept_bits;
        symbols[i] = (uint8_t)((bits << (kept_bits - 1)) + (size >> bits) + (number >> 63 << 7));
        put_bits(&writer, number, bits);
    }
    append_symbols(packer,
                   (struct packed_header){.method = has_steps ? PACKED_STEPS : PACKED_BINS,
                                          .scale = scale,
                                          .origin = origin},
                   out);
    g_byte_array_append(out, packer->bits->data,
                        writer.at - packer->bits->data + (writer.pending_bits > 0));
}

/* Planes, which see what bins cannot: noise in some bytes only, and long repeats. */

static const ProtobufCMessage *encode_planes(struct packer *packer, const uint64_t *values,
                                             size_t count)
{
    arena_reset(packer->arena);
    return &column_encode(packer->planes, values, count, packer->arena)->base;
}

/* They are slower to decode, so they must be clearly smaller. */
static bool prefers_planes(struct packer *packer, const uint64_t *values, size_t count,
                           size_t binned_bytes)
{
    size_t sampled = MIN(count, SAMPLED_PLANE_VALUES);
    size_t bytes = sizeof(struct packed_header) +
                   protobuf_c_message_get_packed_size(encode_planes(packer, values, sampled));
    /* A fifth of a bit for each value is not worth it either. */
    return 10 * bytes * count / sampled + count / 4 < 9 * binned_bytes;
}

static void append_without_table(struct packer *packer, const uint64_t *values, size_t count,
                                 struct range range, GByteArray *out)
{
    size_t start = out->len;
    if (range.width == 0) {
        end_first_part(out, begin_column(out),
                       (struct packed_header){.method = PACKED_CONSTANT, .origin = range.least});
        return;
    }
    if (range.width <= UINT8_MAX) {
        append_small(packer, values, count, range, out);
        return;
    }
    if (bit_length(range.width) <= BINNED_BITS_MAX) {
        append_binned(packer, values, count, range, out);
        if (!prefers_planes(packer, values, count, out->len - start)) {
            return;
        }
        g_byte_array_set_size(out, start);
    }
    begin_column(out);
    message_append(out, encode_planes(packer, values, count));
    end_first_part(out, start, (struct packed_header){.method = PACKED_PLANES});
}

/* Tables. */

/* Fills `table` and `indexes`. False if there are more than `most` distinct values. */
static bool tabulate(struct packer *packer, const uint64_t *values, size_t count, size_t most)
{
    unsigned slot_bits = bit_length(most) + 2;
    uint32_t last_slot = (1U << slot_bits) - 1;
    g_array_set_size(packer->slots, 0);
    uint32_t *slots = (uint32_t *)g_array_set_size(packer->slots, last_slot + 1)->data;
    uint64_t *table = (uint64_t *)g_array_set_size(packer->table, most)->data;
    uint64_t *indexes = (uint64_t *)g_array_set_size(packer->indexes, count)->data;
    uint32_t distinct = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t at = values[i] * UINT64_C(0x9e3779b97f4a7c15) >> (64 - slot_bits);
        while (slots[at] != 0 && table[slots[at] - 1] != values[i]) {
            at = (at + 1) & last_slot;
        }
        if (slots[at] == 0) {
            if (distinct == most) {
                return false;
            }
            table[distinct] = values[i];
            slots[at] = ++distinct;
        }
        indexes[i] = slots[at] - 1;
    }
    g_array_set_size(packer->table, distinct);
    return true;
}

static void append_table(struct packer *packer, GByteArray *out)
{
    const uint64_t *table = (const uint64_t *)packer->table->data;
    uint32_t distinct = packer->table->len;
    size_t start = begin_column(out);
    append_without_table(packer, table, distinct, find_range(table, distinct), out);
    end_first_part(out, start, (struct packed_header){.method = PACKED_TABLE, .scale = distinct});
    append_without_table(packer, (const uint64_t *)packer->indexes->data, packer->indexes->len,
                         (struct range){0, distinct - 1}, out);
}

void packer_append(struct packer *packer, const uint64_t *values, size_t count, GByteArray *out)
{
    g_assert(count > 0 && count <= PACKED_VALUES_MAX);
    struct range range = find_range(values, count);
    size_t start = out->len;
    append_without_table(packer, values, count, range, out);
    size_t bytes = out->len - start;
    if (range.width < 16) {
        return;
    }
    size_t most = range.width <= UINT8_MAX ? 16 : 256;
    if (bytes >= WIDE_BYTES * count) {
        most = count * 3 / 4 + 1;
    }
    if (!tabulate(packer, values, count, most)) {
        return;
    }
    append_table(packer, g_byte_array_set_size(packer->other, 0));
    if (packer->other->len < bytes) {
        g_byte_array_set_size(out, start);
        g_byte_array_append(out, packer->other->data, packer->other->len);
    }
}
