#include "clients/sdk/pen.h"

#define RESERVE_RETRY_NS UINT64_C(100000000)

void pen_close(struct pen *pen)
{
    if (pen->page != NULL) {
        atomic_store_explicit(&pen->page->state, pen->state | POOL_PAGE_CLOSED,
                              memory_order_release);
        pen->page = NULL;
        pen->state = 0;
    }
}

/* Backs the block that starts at the page `first`. Threads may race to do the same. */
static bool add_block(struct pen *pen, struct own_pool *pool, uint64_t first)
{
    uint64_t now_ns = pool_ticks(POOL_CLOCK_MONOTONIC);
    if (now_ns < pen->reserve_after_ns) {
        return false;
    }
    uint64_t pages = first + POOL_PAGES_PER_BLOCK;
    if (!region_reserve(&pool->leases, pages * sizeof(uint64_t)) ||
        !region_reserve(&pool->blocks, pages * POOL_PAGE_BYTES)) {
        pen->reserve_after_ns = now_ns + RESERVE_RETRY_NS;
        return false;
    }
    return true;
}

/* Moves `search_from` to the lowest page that looks free. */
static bool find_free_page(struct pen *pen, struct own_pool *pool, enum pool_loss *cause)
{
    const _Atomic uint64_t *leases = (const void *)pool->leases.base;
    /* Pairs with the collector's increment, which follows its stores to the lease table. */
    uint64_t epoch = atomic_load_explicit(&pool->header->free_epoch, memory_order_acquire);
    if (epoch != pen->free_epoch) {
        pen->free_epoch = epoch;
        pen->search_from = 0;
    }
    for (;;) {
        uint64_t pages = atomic_load(&pool->blocks.reserved_bytes) / POOL_PAGE_BYTES;
        uint64_t index = pen->search_from;
        while (index < pages && atomic_load_explicit(&leases[index], memory_order_relaxed) != 0) {
            index++;
        }
        pen->search_from = index;
        if (index < pages) {
            own_pool_announce(&pool->header->page_count, pages);
            return true;
        }
        if (pages == pool->block_count * POOL_PAGES_PER_BLOCK) {
            *cause = atomic_load(&pool->header->spool_full) != 0 ? POOL_LOSS_SPOOL_FULL
                                                                 : POOL_LOSS_POOL_FULL;
            return false;
        }
        if (!add_block(pen, pool, pages)) {
            *cause = POOL_LOSS_RUN_DIR_FULL;
            return false;
        }
    }
}

static bool lease_page(struct pen *pen, struct own_pool *pool, enum pool_loss *cause)
{
    _Atomic uint64_t *leases = (void *)pool->leases.base;
    uint64_t lease = 0;
    uint64_t none;
    do {
        if (!find_free_page(pen, pool, cause)) {
            return false;
        }
        if (lease == 0) {
            lease = atomic_fetch_add(&pool->header->leases, 1) + 1;
        }
        none = 0;
        /* Pairs with the collector's release store of 0: it has finished reading the page. */
    } while (!atomic_compare_exchange_strong(&leases[pen->search_from], &none, lease));

    pen->page = (void *)(pool->blocks.base + pen->search_from * POOL_PAGE_BYTES);
    pen->state = lease << 32 | sizeof(struct pool_page);
    pen->author = 0;
    if (lease % pool_wake_interval(pool->block_count) == 0) {
        own_pool_wake_collector();
    }
    return true;
}

bool pen_make_room(struct pen *pen, struct own_pool *pool, uint64_t author,
                   const struct pool_record *thread, size_t record_bytes, enum pool_loss *cause)
{
    size_t needed = record_bytes + (pen->author == author ? 0 : pool_align(thread->bytes));
    if (pen->page == NULL || pen_used(pen) + needed > POOL_PAGE_BYTES) {
        pen_close(pen);
        if (!lease_page(pen, pool, cause)) {
            return false;
        }
    }
    if (pen->author != author) {
        memcpy(pen_record(pen), thread, thread->bytes);
        pen_publish(pen, thread->bytes);
        pen->author = author;
    }
    return true;
}
