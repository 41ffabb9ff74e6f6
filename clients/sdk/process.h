/* The SDK's state in this process, and its life: first event, fork, exit.
 *
 * A forked child needs a pool of its own, and not every fork runs atfork handlers. So all that
 * belongs to one process lies in memory that the kernel zeroes in the child, where it reads as
 * "no pool yet". Only the table of sites is inherited, since the sites remember their numbers. */
#ifndef CLIENTS_SDK_PROCESS_H
#define CLIENTS_SDK_PROCESS_H

#include "clients/sdk/bitmap.h"
#include "clients/sdk/lane.h"
#include "clients/sdk/sites.h"

/* Zeroed by fork. */
struct process_state {
    _Alignas(POOL_BLOCK_BYTES) _Atomic(struct own_pool *) pool;
    atomic_bool has_gates;   /* The pool's gates are mapped over the site table's. */
    _Atomic uint64_t serial; /* Numbers the authors of pages. */

    _Atomic uint64_t cells_taken[POOL_CELLS / 64];
    _Atomic uint32_t cell_tickets[POOL_CELLS]; /* What a cell's handle must show; 0 if none. */
    struct shared_pen shared_pens[SHARED_PENS];
    _Atomic uint64_t lanes_taken[LANES / 64];
    struct lane lanes[LANES];
};

struct process {
    struct site_table sites;
    struct process_state state;
};

/* NULL until this process, or one that it was forked from, has had a pool. */
struct process *process_get(void);

/* Returns the pool, creating it if need be, or NULL. Never waits: threads that race each create
 * one, and all but one discard theirs. */
struct own_pool *process_attach(void);

/* The run directory did not exist. */
bool process_is_off(void);

/* Counts an event that is not recorded, with or without a pool. */
void process_count_loss(enum pool_loss cause);

/* Has lane_release_thread() called when the calling thread exits. */
void process_watch_thread(void);

#endif
