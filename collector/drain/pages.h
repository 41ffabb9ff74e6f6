/* The collector's half of the page protocol in pool.h. */
#ifndef COLLECTOR_DRAIN_PAGES_H
#define COLLECTOR_DRAIN_PAGES_H

#include "collector/drain/pool_file.h"

struct page_lease {
    uint64_t page;
    uint64_t lease;
};

/* A private copy, which the program cannot change while it is being decoded. */
struct page_copy {
    size_t cursor; /* Records before this offset are spooled. */
    size_t used;
    bool is_closed;
    bool is_garbled; /* Its state is one that no writer leaves. */
    _Alignas(8) unsigned char bytes[POOL_PAGE_BYTES];
};

/* Fills `leases` with the leased pages, in lease order, which is each thread's order of writing. */
void pages_list(const struct pool_file *pool, GArray *leases);

/* Fills in all but `bytes`. */
void pages_peek(const struct pool_file *pool, struct page_lease lease, struct page_copy *copy);
/* Then copies the `used` bytes. */
void pages_copy(const struct pool_file *pool, struct page_lease lease, struct page_copy *copy);

/* Of a copy: the record after `last`, or with NULL the first. NULL at the end, and at damage. */
const struct pool_record *pages_next_record(const struct page_copy *copy,
                                            const struct pool_record *last);
/* The same, of the events that are not yet spooled. */
const struct pool_record *pages_next_event(const struct page_copy *copy,
                                           const struct pool_record *last);

/* Records that the page is spooled up to `offset`, and frees it if nothing more can come. Does
 * nothing if the lease is over or the cursor is further on. */
void pages_advance(struct pool_file *pool, struct page_lease lease, uint64_t offset);

/* Call after freeing pages, to make the program look for them. */
void pages_announce_freed(struct pool_file *pool);

#endif
