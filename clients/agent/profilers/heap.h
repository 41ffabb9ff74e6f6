/* The sampled allocations that are still live. A free repeats its allocation's sample with the
 * weight negated, so under any filter the samples of a range sum to its growth. A forked child
 * starts with none, as its profile does.
 *
 * They are followed while `heap` is off too, but a free at such a time is no sample, then or later.
 */
#ifndef CLIENTS_AGENT_PROFILERS_HEAP_H
#define CLIENTS_AGENT_PROFILERS_HEAP_H

#include "clients/agent/sample.h"

enum {
    HEAP_BUCKET_BITS = 14
};

struct heap_block;

/* How many blocks each bucket has. Small, so that it stays in the cache; NULL until `heap` runs. */
extern _Atomic(_Atomic uint8_t *) heap_counts __attribute__((visibility("hidden")));

static inline size_t heap_bucket_of(const void *address)
{
    return (uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HEAP_BUCKET_BITS);
}

static inline bool heap_may_have(const void *address)
{
    _Atomic uint8_t *counts = atomic_load_explicit(&heap_counts, memory_order_acquire);
    return counts != NULL &&
           atomic_load_explicit(&counts[heap_bucket_of(address)], memory_order_relaxed) != 0;
}

/* Maps the table, unless it is there. Any threads may call it at once. */
bool heap_start(void);

/* By how many doublings samples should be further apart, so that the table does not fill. */
unsigned heap_crowding(void);

/* Publishes the desk's draft, and keeps it for the free. Under the guard. */
void heap_add(struct desk *desk, const void *address, const struct weight *weight);

/* Takes the block at that address out of the table; or NULL. The caller then calls one of the two
 * below. The first publishes its free, and accepts NULL. */
struct heap_block *heap_take(const void *address);
void heap_release(struct heap_block *block);
void heap_put_back(struct heap_block *block, const void *address);

#endif
