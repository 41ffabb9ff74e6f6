/* Decodes the binned columns of packed.h with vector code, where their numbers are narrow, as most
 * durations, sizes and steps of a clock are. */
#ifndef PROTO_NARROW_BINS_H
#define PROTO_NARROW_BINS_H

#include "proto/packed.h"

enum {
    NARROW_BINS_RUN = 64
};

/* Sets NARROW_BINS_RUN values as for a scale of 1, and moves `*bit` past theirs. `origin` is what
 * the first number is added to. It reads no more than the first 256 bytes from `*bit` on. False,
 * with `*bit` unchanged, if a number is too wide or the CPU lacks AVX2. */
bool narrow_bins_read(enum packed_method method, const uint8_t *symbols, const uint8_t *bytes,
                      size_t *bit, uint64_t origin, uint64_t *values);

#ifdef __x86_64__
/* The same without AVX-512, so that a CPU which has it can test both. */
bool narrow_bins_read_avx2(enum packed_method method, const uint8_t *symbols, const uint8_t *bytes,
                           size_t *bit, uint64_t origin, uint64_t *values);
#endif

#endif
