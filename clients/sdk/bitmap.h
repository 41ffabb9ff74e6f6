/* Hands out numbers, lowest first, with no lock. */
#ifndef CLIENTS_SDK_BITMAP_H
#define CLIENTS_SDK_BITMAP_H

#include <stdatomic.h>
#include <stdint.h>

/* Sets the lowest clear bit and returns its number, or -1. */
static inline int bitmap_take(_Atomic uint64_t *words, int bits)
{
    for (int word = 0; word < bits / 64; word++) {
        uint64_t seen = atomic_load(&words[word]);
        while (seen != UINT64_MAX) {
            int bit = __builtin_ctzll(~seen);
            if (atomic_compare_exchange_weak(&words[word], &seen, seen | UINT64_C(1) << bit)) {
                return word * 64 + bit;
            }
        }
    }
    return -1;
}

static inline void bitmap_release(_Atomic uint64_t *words, int bit)
{
    atomic_fetch_and(&words[bit / 64], ~(UINT64_C(1) << bit % 64));
}

#endif
