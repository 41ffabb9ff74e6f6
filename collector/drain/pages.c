#include "collector/drain/pages.h"

#include "collector/drain/records.h"

static _Atomic uint64_t *lease_table(const struct pool_file *pool)
{
    return (_Atomic uint64_t *)((char *)pool->header + POOL_LEASES_AT);
}

static uint64_t page_count(const struct pool_file *pool)
{
    return pool_file_count(&pool->header->page_count,
                           pool->identity.block_count * POOL_PAGES_PER_BLOCK);
}

static struct pool_page *page_at(const struct pool_file *pool, uint64_t page)
{
    char *blocks = (char *)pool->header + pool_blocks_at(pool->identity.block_count);
    return (struct pool_page *)(blocks + page * POOL_PAGE_BYTES);
}

static int compare_leases(const void *a, const void *b)
{
    uint64_t first = ((const struct page_lease *)a)->lease;
    uint64_t second = ((const struct page_lease *)b)->lease;
    return (first > second) - (first < second);
}

void pages_list(const struct pool_file *pool, GArray *leases)
{
    /* A lease taken during the scan could be seen without the one before it, so it waits. */
    uint64_t newest = pool->is_alive ? atomic_load(&pool->header->leases) : UINT64_MAX;
    const _Atomic uint64_t *table = lease_table(pool);
    uint64_t pages = page_count(pool);
    g_array_set_size(leases, 0);
    for (uint64_t page = 0; page < pages; page++) {
        struct page_lease lease = {page, atomic_load_explicit(&table[page], memory_order_acquire)};
        if (lease.lease != 0 && lease.lease <= newest) {
            g_array_append_val(leases, lease);
        }
    }
    g_array_sort(leases, compare_leases);
}

void pages_peek(const struct pool_file *pool, struct page_lease lease, struct page_copy *copy)
{
    const struct pool_page *page = page_at(pool, lease.page);
    /* Pairs with the release store in pen_publish(). */
    uint64_t state = atomic_load_explicit(&page->state, memory_order_acquire);
    uint64_t cursor = __atomic_load_n(&page->cursor, __ATOMIC_RELAXED);
    uint32_t tag = (uint32_t)lease.lease;
    size_t used = (uint32_t)(state & ~POOL_PAGE_CLOSED);
    bool is_closed = (state & POOL_PAGE_CLOSED) != 0;
    bool is_sound = used >= sizeof *page && used <= POOL_PAGE_BYTES && used % 8 == 0;
    bool is_current = is_sound && state >> 32 == tag;

    copy->is_closed = is_current && is_closed;
    copy->used = is_current ? used : sizeof *page;
    /* Before its first record, a page is untouched or as the last lease left it. */
    copy->is_garbled = !is_current && state != 0 && !(is_sound && is_closed);
    size_t offset = (uint32_t)cursor;
    bool has_cursor = cursor >> 32 == tag && offset >= sizeof *page && offset <= copy->used;
    copy->cursor = has_cursor ? offset : sizeof *page;
}

void pages_copy(const struct pool_file *pool, struct page_lease lease, struct page_copy *copy)
{
    size_t first = sizeof(struct pool_page);
    memcpy(copy->bytes + first, (const char *)page_at(pool, lease.page) + first,
           copy->used - first);
}

static size_t offset_of(const struct page_copy *copy, const struct pool_record *record)
{
    return (size_t)((const unsigned char *)record - copy->bytes);
}

const struct pool_record *pages_next_record(const struct page_copy *copy,
                                            const struct pool_record *last)
{
    size_t offset =
        last == NULL ? sizeof(struct pool_page) : offset_of(copy, last) + pool_align(last->bytes);
    return record_at(copy->bytes, offset, copy->used);
}

const struct pool_record *pages_next_event(const struct page_copy *copy,
                                           const struct pool_record *last)
{
    do {
        last = pages_next_record(copy, last);
    } while (last != NULL && (offset_of(copy, last) < copy->cursor || last->type >= POOL_THREAD));
    return last;
}

void pages_advance(struct pool_file *pool, struct page_lease lease, uint64_t offset)
{
    _Atomic uint64_t *table = lease_table(pool);
    if (lease.page >= page_count(pool) || atomic_load(&table[lease.page]) != lease.lease) {
        return;
    }
    struct page_copy page;
    pages_peek(pool, lease, &page);
    if (page.is_closed && MAX(offset, page.cursor) >= page.used) {
        /* Pairs with the program's swap: we have finished reading the page. */
        atomic_store_explicit(&table[lease.page], 0, memory_order_release);
    } else if (offset > page.cursor) {
        __atomic_store_n(&page_at(pool, lease.page)->cursor, lease.lease << 32 | offset,
                         __ATOMIC_RELAXED);
    }
}

void pages_announce_freed(struct pool_file *pool)
{
    atomic_fetch_add(&pool->header->free_epoch, 1);
}
