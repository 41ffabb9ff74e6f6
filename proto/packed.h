/* The columns of sealed blocks: runs of 64-bit values, close to their entropy and quick to decode.
 * A frame's columns (column.h) are simpler, since any client must be able to read them.
 *
 * A packed column is `struct packed_header`, little-endian, then a first part of `first_bytes`,
 * then a second part. Whoever refers to it knows the number of values. Arithmetic is modulo 2^64.
 *
 * Most methods turn each value into a symbol of one byte, and leave the entropy coding of those to
 * zstd: the first part is one zstd frame of symbols. With the binned methods a symbol stands for a
 * range of 2^n numbers, and the second part holds the n bits that say which, least significant
 * first, for one value after another. */
#ifndef PROTO_PACKED_H
#define PROTO_PACKED_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum packed_method {
    /* Every value is `origin`. */
    PACKED_CONSTANT,
    /* value = origin + symbol. */
    PACKED_BYTES,
    /* The same with two symbols to a byte, the first in its low half. */
    PACKED_NIBBLES,
    /* value = origin + scale * number. A symbol s below 8 is its own number; any other starts at
     * (4 + s % 4) << n, with n = s / 4 - 1. */
    PACKED_BINS,
    /* value = the one before, or origin, + scale * number. A symbol s below 4 is its own number;
     * any other below 128 starts at (2 + s % 2) << n, with n = s / 2 - 1. The range of 128 + s
     * holds the complements (~) of the range of s. */
    PACKED_STEPS,
    /* The first part is a Column of batch.proto. */
    PACKED_PLANES,
    /* The first part is a packed column of `scale` values, and the second one of indexes into it.
     * Neither is a table itself. */
    PACKED_TABLE,
};

struct packed_header {
    uint32_t method : 8;
    uint32_t first_bytes : 24;
    uint32_t scale;
    uint64_t origin;
};

_Static_assert(sizeof(struct packed_header) == 16, "the column header is a disk format");

enum {
    PACKED_VALUES_MAX = 1 << 20
};

/* Each holds zstd's context and scratch space. One thread at a time. */
struct packer;
struct unpacker;

struct packer *packer_new(void);
/* Accepts NULL. */
void packer_free(struct packer *packer);
/* Appends the column, by the method that suits it. There is at least one value. */
void packer_append(struct packer *packer, const uint64_t *values, size_t count, GByteArray *out);

struct unpacker *unpacker_new(void);
/* Accepts NULL. */
void unpacker_free(struct unpacker *unpacker);

/* Where a column goes, and how much of it is wanted. */
struct unpacking {
    uint64_t *values;
    size_t count;
    /* Unless NULL, only these values need be set. They ascend, and there is at least one. */
    const uint32_t *rows;
    size_t row_count;
    uint64_t most; /* A wanted value above it makes the column malformed. */
};

/* How many values are wanted, and where each of them is. */
static inline size_t unpacking_count(const struct unpacking *unpacking)
{
    return unpacking->rows == NULL ? unpacking->count : unpacking->row_count;
}

static inline size_t unpacking_row(const struct unpacking *unpacking, size_t wanted)
{
    return unpacking->rows == NULL ? wanted : unpacking->rows[wanted];
}

/* `data` is untrusted. */
bool unpacker_read(struct unpacker *unpacker, const uint8_t *data, size_t size,
                   const struct unpacking *to);

#endif
