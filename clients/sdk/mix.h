/* SplitMix64: a hash of 64 bits, and random numbers from a counter. */
#ifndef CLIENTS_SDK_MIX_H
#define CLIENTS_SDK_MIX_H

#include <stdint.h>

static inline uint64_t mix(uint64_t bits)
{
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

static inline uint64_t mix_next(uint64_t *state)
{
    *state += UINT64_C(0x9e3779b97f4a7c15);
    return mix(*state);
}

#endif
