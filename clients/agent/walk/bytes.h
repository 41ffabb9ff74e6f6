/* Reads DWARF's numbers. Past the end they are 0, and `at` is beyond `end`. */
#ifndef CLIENTS_AGENT_WALK_BYTES_H
#define CLIENTS_AGENT_WALK_BYTES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct bytes {
    const unsigned char *at;
    const unsigned char *end;
};

static inline uint64_t bytes_unsigned(struct bytes *bytes, size_t size)
{
    uint64_t value = 0;
    if (bytes->at + size <= bytes->end) {
        memcpy(&value, bytes->at, size);
    }
    bytes->at += size;
    return value;
}

static inline int64_t bytes_signed(struct bytes *bytes, size_t size)
{
    unsigned spare_bits = 64 - 8 * size;
    return (int64_t)(bytes_unsigned(bytes, size) << spare_bits) >> spare_bits;
}

static inline uint64_t bytes_leb(struct bytes *bytes, bool is_signed)
{
    uint64_t value = 0;
    unsigned shift = 0;
    uint64_t byte;
    do {
        byte = bytes_unsigned(bytes, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while ((byte & 0x80) != 0 && shift < 64);
    if (is_signed && (byte & 0x40) != 0 && shift < 64) {
        value |= UINT64_MAX << shift;
    }
    return value;
}

static inline uint64_t bytes_uleb(struct bytes *bytes)
{
    return bytes_leb(bytes, false);
}

static inline int64_t bytes_sleb(struct bytes *bytes)
{
    return (int64_t)bytes_leb(bytes, true);
}

/* A run of bytes that has its length in front. */
static inline struct bytes bytes_block(struct bytes *bytes)
{
    uint32_t size = (uint32_t)bytes_uleb(bytes);
    struct bytes block = {bytes->at, bytes->at + size};
    bytes->at = block.end;
    return bytes->at <= bytes->end ? block : (struct bytes){block.at, block.at};
}

#endif
