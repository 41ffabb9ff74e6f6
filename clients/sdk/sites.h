/* Gives each use of a macro a number, so that its records need not carry its names, and a gate. */
#ifndef CLIENTS_SDK_SITES_H
#define CLIENTS_SDK_SITES_H

#include "clients/sdk/own_pool.h"

/* A private copy of the pool's table, from which a forked child fills its own pool. */
struct site_table {
    /* Sites point here. The address never changes; which pool is mapped at it does. */
    _Alignas(POOL_BLOCK_BYTES) char gates[POOL_BLOCK_BYTES];
    _Atomic uint32_t last_id;
    _Atomic uint32_t names_used;
    _Atomic uint32_t offsets[POOL_SITES];
    _Alignas(4) char names[POOL_NAMES_BYTES];
};

/* Where sites point while the SDK is off. */
extern _Atomic char sites_closed_gate;

/* Returns the site's number, or 0 if the table is full or the file system is. */
uint32_t sites_register(struct site_table *table, struct own_pool *pool, tailrace_site *site);

/* Points the site at sites_closed_gate. */
void sites_close(tailrace_site *site);

bool sites_copy_to_pool(struct site_table *table, struct own_pool *pool);

#endif
