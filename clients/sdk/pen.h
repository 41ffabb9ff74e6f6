/* A pen is a write position in a leased page. One thread at a time holds it. */
#ifndef CLIENTS_SDK_PEN_H
#define CLIENTS_SDK_PEN_H

#include "clients/sdk/own_pool.h"

struct pen {
    struct pool_page *page; /* NULL without a lease. */
    uint64_t state;         /* As last published in the page. */
    uint64_t author;        /* Whom the page's last thread record names. */

    /* No page below `search_from` has been freed, as long as the pool's epoch is this one. */
    uint64_t free_epoch;
    uint64_t search_from;
    uint64_t reserve_after_ns; /* A full file system is not asked again at every event. */
};

static inline uint32_t pen_used(const struct pen *pen)
{
    return (uint32_t)pen->state;
}

static inline struct pool_record *pen_record(const struct pen *pen)
{
    return (struct pool_record *)((char *)pen->page + pen_used(pen));
}

static inline void pen_publish(struct pen *pen, size_t record_bytes)
{
    pen->state += pool_align(record_bytes);
    /* Pairs with the collector's acquire load of the state. */
    atomic_store_explicit(&pen->page->state, pen->state, memory_order_release);
}

/* Makes room for a record, after the thread record of `author` if the page needs that. On failure
 * `*cause` says why. May change errno. */
bool pen_make_room(struct pen *pen, struct own_pool *pool, uint64_t author,
                   const struct pool_record *thread, size_t record_bytes, enum pool_loss *cause);

/* Gives the page up, if it has one. */
void pen_close(struct pen *pen);

#endif
