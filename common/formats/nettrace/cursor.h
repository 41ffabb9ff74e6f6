/* Reads little-endian values from untrusted bytes. A read past the end gives zero or empty text,
 * and so does every later one; so the caller checks `has_failed` once, after several. */
#ifndef COMMON_FORMATS_NETTRACE_CURSOR_H
#define COMMON_FORMATS_NETTRACE_CURSOR_H

#include "common/base/text.h"

#include <stdint.h>

struct byte_cursor {
    struct text rest;
    bool has_failed;
};

static inline void cursor_fail(struct byte_cursor *cursor)
{
    *cursor = (struct byte_cursor){.has_failed = true};
}

static inline struct text cursor_bytes(struct byte_cursor *cursor, uint64_t bytes)
{
    if (bytes > cursor->rest.size) {
        cursor_fail(cursor);
        return (struct text){0};
    }
    struct text taken = {cursor->rest.data, bytes};
    cursor->rest = text_after(cursor->rest, bytes);
    return taken;
}

/* The next bytes, to be read on their own. */
static inline struct byte_cursor cursor_part(struct byte_cursor *cursor, uint64_t bytes)
{
    struct text part = cursor_bytes(cursor, bytes);
    return (struct byte_cursor){part, cursor->has_failed};
}

/* Of up to 8 bytes. */
static inline uint64_t cursor_number(struct byte_cursor *cursor, size_t bytes)
{
    uint64_t number = 0;
    struct text taken = cursor_bytes(cursor, bytes);
    if (taken.size > 0) {
        memcpy(&number, taken.data, bytes);
    }
    return number;
}

static inline double cursor_double(struct byte_cursor *cursor)
{
    uint64_t bits = cursor_number(cursor, sizeof bits);
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

static inline uint64_t cursor_varuint(struct byte_cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_number(cursor, 1);
        number |= (byte & 0x7f) << shift;
        if (byte < 0x80) {
            return cursor->has_failed ? 0 : number;
        }
    }
    cursor_fail(cursor);
    return 0;
}

static inline int64_t cursor_varint(struct byte_cursor *cursor)
{
    uint64_t number = cursor_varuint(cursor);
    return (int64_t)(number >> 1 ^ -(number & 1));
}

/* UTF-8 after its length. */
static inline struct text cursor_counted_text(struct byte_cursor *cursor)
{
    return cursor_bytes(cursor, cursor_varuint(cursor));
}

/* The bytes of UTF-16 text, without the NUL that ends it. */
struct text cursor_utf16(struct byte_cursor *cursor);

/* Appends UTF-16 as UTF-8. Half of a pair, as in a string that .NET has cut, becomes U+FFFD. */
void utf16_append(GString *out, struct text units);
/* Keeps that in `texts`, with a NUL after it. */
struct text utf16_keep(GStringChunk *texts, struct text units);

/* Windows's SYSTEMTIME, in UTC. False if it is no time that we can hold. */
bool cursor_system_time(struct byte_cursor *cursor, int64_t *time_ns);

#endif
