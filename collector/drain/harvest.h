/* Takes all that one pool has to give: its start, its pages, its losses and its end. */
#ifndef COLLECTOR_DRAIN_HARVEST_H
#define COLLECTOR_DRAIN_HARVEST_H

#include "collector/drain/decoder.h"
#include "collector/drain/waiting.h"

struct harvest {
    struct outbox *outbox;
    struct decoder *decoder;
    GArray *leases; /* Scratch, of struct page_lease. */
    /* On the steady clock; 0 for none. Any thread may set it. */
    _Atomic int64_t deadline_ns;
};

static inline bool harvest_is_overdue(const struct harvest *harvest, int64_t now_ns)
{
    int64_t deadline_ns = atomic_load(&harvest->deadline_ns);
    return deadline_ns != 0 && now_ns > deadline_ns;
}

/* Commits the outbox whenever it fills, and fails if that does or the deadline has passed. The
 * caller commits the rest. Pages may be left waiting for names, and the pool's end with them. */
bool harvest_pool(struct harvest *harvest, struct pool_file *pool, enum waiting_pass pass,
                  struct error *err);

/* While the spool is full: takes the pool's pages as long as none has an event to stream. The
 * outbox is empty before and after. */
void harvest_flight(struct harvest *harvest, struct pool_file *pool, enum waiting_pass pass);

/* For a dead program's pool while the spool is full: adds only how many events it holds, as a loss,
 * and marks it done. Never commits. */
void harvest_give_up(struct harvest *harvest, struct pool_file *pool);

/* How many of the program's events the pool has yet to account for. Adds nothing. */
uint64_t harvest_count(struct harvest *harvest, struct pool_file *pool);

#endif
