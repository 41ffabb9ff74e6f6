/* A Bloom filter of the trace ids in a sealed block, so that looking one up reads few blocks.
 *
 * It is a power of two of bytes. With h the XXH3 (64 bits) of the id's low half as 8 little-endian
 * bytes, an id sets the bits h + i * (h >> 32 | 1) for i from 0 to 5, each modulo the number of
 * bits. Bit b is the one of value 1 << b % 8 in byte b / 8. */
#ifndef PROTO_TRACE_FILTER_H
#define PROTO_TRACE_FILTER_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Replaces the content of `filter`. Low halves of 0 are left out, and with no others it is empty.
 */
void trace_filter_make(GByteArray *filter, const uint64_t *lows, size_t count);

/* True for every id that is in it, and for about one in a hundred others. `filter` is untrusted. */
bool trace_filter_may_hold(const uint8_t *filter, size_t size, uint64_t low);

#endif
