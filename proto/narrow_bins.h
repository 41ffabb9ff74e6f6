/* Decodes PACKED_BINS eight values at a time, where the CPU has AVX2 and the numbers are narrow, as
 * most durations and sizes are. */
#ifndef PROTO_NARROW_BINS_H
#define PROTO_NARROW_BINS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool narrow_bins_serve(uint8_t greatest_symbol);

/* Writes `origin` plus each number, and returns the bit after the last. `count` is a multiple of 8.
 * It reads up to 32 bytes past that bit. */
size_t narrow_bins_read(const uint8_t *symbols, const uint8_t *bytes, size_t bit, uint64_t origin,
                        uint64_t *values, size_t count);

#endif
