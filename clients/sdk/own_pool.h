/* This process's pool file: creating it, reserving its space and counting losses in it. All of it
 * is async-signal-safe, and only creating and mapping may change errno. No descriptor stays open,
 * so the program may close them all. */
#ifndef CLIENTS_SDK_OWN_POOL_H
#define CLIENTS_SDK_OWN_POOL_H

#include "clients/sdk/settings.h"

#include <sys/types.h>

/* A part of the pool that is reserved from its start as it grows. */
struct region {
    char *base;
    _Atomic uint64_t reserved_bytes;
};

/* Private to the process, so that nothing written to the file can move these pointers. */
struct own_pool {
    struct pool_header *header;
    enum pool_clock clock;
    uint64_t block_count;
    uint64_t id;
    uint64_t seed;
    uint64_t file_bytes; /* 0 if the file is the agent's, and only borrowed. */
    struct region gates;
    struct region sites;
    struct region names;
    struct region cells;
    struct region leases;
    struct region blocks;
    char path[PATH_MAX + 32];
};

/* mmap for a large, sparse range. NULL on failure. */
void *own_map_sparse(size_t bytes, int flags, int fd);

/* Zeroed memory that a forked child does not get. NULL on failure. */
void *own_memory(size_t bytes);

/* Opens a file that the collector has left in the run directory. The caller closes it. -1 if there
 * is none, or its owner is not to be trusted. */
int own_open_trusted(const char *run_dir, const char *name);

enum pool_clock own_pool_choose_clock(void);

/* Everything but the magic number is in place. The file has `extra_bytes` past its blocks. NULL
 * with errno set on failure. */
struct own_pool *own_pool_create(const struct settings *settings, uint64_t extra_bytes);
/* The pool of the agent in this process; NULL if there is none, or it does not fit the settings. */
struct own_pool *own_pool_borrow(const struct settings *settings);
/* For a pool that was never published. */
void own_pool_discard(struct own_pool *pool);

/* Maps a part, read-only, over `at`. Unlike the rest, a forked child inherits this mapping. */
bool own_pool_map_view(const struct own_pool *pool, void *at, off_t offset, size_t bytes);

/* Backs the range, so that touching it cannot raise SIGBUS. */
bool own_pool_reserve(void *start, size_t bytes);
bool region_reserve(struct region *region, uint64_t bytes);

/* Raises one of the header's counts to `value`, announcing what has been written below it. */
void own_pool_announce(_Atomic uint64_t *count, uint64_t value);

void own_pool_count_loss(struct own_pool *pool, enum pool_loss cause, uint64_t events);

/* Asks the collector to look at the pools now. May change errno. */
void own_pool_wake_collector(void);

static inline bool own_pool_is_off(const struct own_pool *pool, const char *category, size_t size)
{
    /* Pairs with the collector's release store, after it has filled in the rule. */
    uint32_t index = atomic_load_explicit(&pool->header->rule_index, memory_order_acquire);
    return pool_rule_is_off(&pool->header->rules[index & 1], category, size);
}

#endif
