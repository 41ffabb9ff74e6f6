#include "proto/column.h"

#include "common/base/vector.h"

#include <string.h>
#define ZSTD_STATIC_LINKING_ONLY /* For the name of one parameter. */
#include <zstd.h>

enum {
    ZSTD_LEVEL = 1,
    ZSTD_MATCH_BYTES_HASTY = 7,
    ZSTD_HASH_BITS_HASTY = 6,
    /* Between two looks for a repeat in planes. Huffman coding alone gains nearly as much there. */
    ZSTD_STEP_BYTES_HASTY = 1000,
    /* Below this, a Huffman table for each plane costs more than it saves. */
    OWN_BLOCK_ITEMS_MIN = 256,
    SAMPLED_PAIRS = 64,
    /* Items are transposed in runs that stay in the first-level cache. */
    RUN_ITEMS = 512,
};

struct column_codec {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    GByteArray *planes;
    bool is_hasty;
};

struct column_codec *column_codec_new(void)
{
    struct column_codec *codec = g_new0(struct column_codec, 1);
    codec->planes = g_byte_array_new();
    return codec;
}

struct column_codec *column_codec_new_hasty(void)
{
    struct column_codec *codec = column_codec_new();
    codec->is_hasty = true;
    return codec;
}

void column_codec_free(struct column_codec *codec)
{
    if (codec != NULL) {
        ZSTD_freeCCtx(codec->compressor);
        ZSTD_freeDCtx(codec->decompressor);
        g_byte_array_unref(codec->planes);
        g_free(codec);
    }
}

static ZSTD_CCtx *compressor_of(struct column_codec *codec)
{
    if (codec->compressor == NULL) {
        codec->compressor = ZSTD_createCCtx();
        ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_compressionLevel, ZSTD_LEVEL);
        if (codec->is_hasty) {
            ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_minMatch, ZSTD_MATCH_BYTES_HASTY);
            ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_hashLog, ZSTD_HASH_BITS_HASTY);
            /* A step would otherwise turn Huffman coding off. */
            ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_literalCompressionMode,
                                   ZSTD_ps_enable);
        }
    }
    return codec->compressor;
}

static void set_hasty_step(struct column_codec *codec, int bytes)
{
    if (codec->is_hasty) {
        ZSTD_CCtx_setParameter(compressor_of(codec), ZSTD_c_targetLength, bytes);
    }
}

/* Compresses `parts` runs of `part_bytes` into one frame. Each gets a block of its own, and so its
 * own statistics: the low bytes of a column are noise and the high ones mostly zero. */
static ProtobufCBinaryData compress_parts(struct column_codec *codec, const uint8_t *data,
                                          size_t part_bytes, size_t parts, struct arena *arena)
{
    ZSTD_CCtx *compressor = compressor_of(codec);
    size_t room = ZSTD_compressBound(part_bytes) * parts;
    ZSTD_outBuffer out = {arena_alloc(arena, room), room, 0};
    ZSTD_CCtx_setPledgedSrcSize(compressor, part_bytes * parts);
    for (size_t part = 0; part < parts; part++) {
        ZSTD_inBuffer in = {data + part * part_bytes, part_bytes, 0};
        ZSTD_EndDirective end = part + 1 == parts ? ZSTD_e_end : ZSTD_e_flush;
        size_t left = ZSTD_compressStream2(compressor, &out, &in, end);
        if (left != 0) {
            g_error("cannot compress a column: %s", ZSTD_getErrorName(left));
        }
    }
    return (ProtobufCBinaryData){out.pos, out.dst};
}

ProtobufCBinaryData column_compress(struct column_codec *codec, const uint8_t *data, size_t size,
                                    struct arena *arena)
{
    set_hasty_step(codec, 0);
    return compress_parts(codec, data, size, 1, arena);
}

static bool decompress_exactly(struct column_codec *codec, ProtobufCBinaryData frame, uint8_t *out,
                               size_t size)
{
    if (codec->decompressor == NULL) {
        codec->decompressor = ZSTD_createDCtx();
    }
    return frame.len > 0 &&
           ZSTD_decompressDCtx(codec->decompressor, out, size, frame.data, frame.len) == size;
}

bool column_is_past(ProtobufCBinaryData frame, size_t limit_bytes)
{
    unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.len);
    return size > limit_bytes && size != ZSTD_CONTENTSIZE_UNKNOWN && size != ZSTD_CONTENTSIZE_ERROR;
}

bool column_decompress(struct column_codec *codec, ProtobufCBinaryData frame, size_t limit_bytes,
                       struct arena *arena, ProtobufCBinaryData *plain)
{
    /* zstd's "unknown" and "error" are both huge, so they fail this check too. */
    unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.len);
    if (size > limit_bytes) {
        return false;
    }
    *plain = (ProtobufCBinaryData){size, arena_alloc(arena, size)};
    return plain->data != NULL && decompress_exactly(codec, frame, plain->data, size);
}

VECTORISED struct column_range column_find_range(const uint64_t *values, size_t count)
{
    int64_t least = INT64_MAX;
    int64_t greatest = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        least = MIN(least, (int64_t)values[i]);
        greatest = MAX(greatest, (int64_t)values[i]);
    }
    return (struct column_range){least, greatest};
}

static uint64_t zigzag(uint64_t difference)
{
    return (difference << 1) ^ (0 - (difference >> 63));
}

static unsigned bit_length(uint64_t item)
{
    return item == 0 ? 0 : 64 - (unsigned)__builtin_clzll(item);
}

/* Judged from a sample: are steps clearly smaller than distances from the least value? */
static bool prefers_delta(const uint64_t *values, size_t count)
{
    size_t stride = count / SAMPLED_PAIRS + 1;
    int64_t least = (int64_t)values[0];
    for (size_t i = 1; i < count; i += stride) {
        least = MIN(least, (int64_t)values[i]);
    }
    size_t plain_bits = 0;
    size_t delta_bits = 0;
    for (size_t i = 1; i < count; i += stride) {
        plain_bits += bit_length(values[i] - (uint64_t)least);
        delta_bits += bit_length(zigzag(values[i] - values[i - 1])) + 1;
    }
    return delta_bits < plain_bits;
}

/* Sets the origin and returns a number as wide as the widest item. */
VECTORISED static uint64_t measure(const uint64_t *values, size_t count, Tailrace__Column *column)
{
    uint64_t varying = 0;
    if (column->delta) {
        for (size_t i = 1; i < count; i++) {
            varying |= zigzag(values[i] - values[i - 1]);
        }
        column->origin = (int64_t)values[0];
        return varying;
    }
    /* Most columns are small indexes or constant, which this loop tells without comparing. */
    for (size_t i = 1; i < count; i++) {
        varying |= values[i] ^ values[0];
    }
    if (varying <= UINT8_MAX) {
        column->origin = (int64_t)(values[0] & ~varying);
        return varying;
    }
    struct column_range range = column_find_range(values, count);
    column->origin = range.least;
    return (uint64_t)range.greatest - (uint64_t)range.least;
}

VECTORISED static void split_planes(const Tailrace__Column *column, const uint64_t *restrict values,
                                    size_t count, uint8_t *restrict planes)
{
    uint64_t items[RUN_ITEMS];
    uint64_t origin = (uint64_t)column->origin;
    for (size_t start = 0; start < count; start += RUN_ITEMS) {
        size_t run = MIN(count - start, RUN_ITEMS);
        const uint64_t *from = values + start;
        if (column->delta) {
            items[0] = zigzag(from[0] - (start == 0 ? origin : from[-1]));
            for (size_t i = 1; i < run; i++) {
                items[i] = zigzag(from[i] - from[i - 1]);
            }
        } else {
            for (size_t i = 0; i < run; i++) {
                items[i] = from[i] - origin;
            }
        }
        for (size_t byte = 0; byte < column->width; byte++) {
            uint8_t *plane = planes + byte * count + start;
            for (size_t i = 0; i < run; i++) {
                plane[i] = (uint8_t)(items[i] >> (8 * byte));
            }
        }
    }
}

/* As ids are. Then even the highest bytes of a sample are mostly distinct, and a Huffman table for
 * each plane would be built in vain. */
static bool is_random(const uint8_t *planes, size_t count, unsigned width)
{
    if (width < sizeof(uint64_t)) {
        return false;
    }
    const uint8_t *highest = planes + count * (width - 1);
    bool is_seen[UINT8_MAX + 1] = {0};
    size_t distinct = 0;
    for (size_t i = 0; i < SAMPLED_PAIRS; i++) {
        uint8_t byte = highest[i * count / SAMPLED_PAIRS];
        distinct += !is_seen[byte];
        is_seen[byte] = true;
    }
    return distinct > SAMPLED_PAIRS * 3 / 4;
}

Tailrace__Column *column_encode(struct column_codec *codec, const uint64_t *values, size_t count,
                                struct arena *arena)
{
    Tailrace__Column *column = arena_alloc(arena, sizeof *column);
    tailrace__column__init(column);
    column->delta = prefers_delta(values, count);
    column->width = (bit_length(measure(values, count, column)) + 7) / 8;
    column->has_delta = column->delta;
    column->has_origin = column->origin != 0;
    if (column->width == 0) {
        return column;
    }
    g_byte_array_set_size(codec->planes, count * column->width);
    split_planes(column, values, count, codec->planes->data);
    bool is_one_block =
        count < OWN_BLOCK_ITEMS_MIN || is_random(codec->planes->data, count, column->width);
    size_t parts = is_one_block ? 1 : column->width;
    set_hasty_step(codec, ZSTD_STEP_BYTES_HASTY);
    column->planes =
        compress_parts(codec, codec->planes->data, codec->planes->len / parts, parts, arena);
    column->has_width = true;
    column->has_planes = true;
    return column;
}

VECTORISED static void join_planes(const Tailrace__Column *column, const uint8_t *restrict planes,
                                   size_t count, uint64_t *restrict values)
{
    uint64_t previous = (uint64_t)column->origin;
    uint64_t addend = column->delta ? 0 : previous;
    for (size_t start = 0; start < count; start += RUN_ITEMS) {
        size_t run = MIN(count - start, RUN_ITEMS);
        uint64_t *to = values + start;
        for (size_t i = 0; i < run; i++) {
            to[i] = addend;
        }
        for (size_t byte = 0; byte < column->width; byte++) {
            const uint8_t *plane = planes + byte * count + start;
            for (size_t i = 0; i < run; i++) {
                to[i] += (uint64_t)plane[i] << (8 * byte);
            }
        }
        for (size_t i = 0; column->delta && i < run; i++) {
            previous += (to[i] >> 1) ^ (0 - (to[i] & 1));
            to[i] = previous;
        }
    }
}

bool column_decode(struct column_codec *codec, const Tailrace__Column *column, uint64_t *values,
                   size_t count)
{
    if (column->width > sizeof *values) {
        return false;
    }
    size_t size = count * column->width;
    g_byte_array_set_size(codec->planes, size);
    if (size > 0 && !decompress_exactly(codec, column->planes, codec->planes->data, size)) {
        return false;
    }
    join_planes(column, codec->planes->data, count, values);
    return true;
}
