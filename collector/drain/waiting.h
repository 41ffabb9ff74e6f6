/* Decides which of a pool's pages wait for the names of their frames. A page that waits is simply
 * not read yet, so a kill loses nothing and repeats nothing. */
#ifndef COLLECTOR_DRAIN_WAITING_H
#define COLLECTOR_DRAIN_WAITING_H

#include "collector/drain/pages.h"

enum waiting_pass {
    WAITING_ALL,     /* All of the pool's pages. */
    WAITING_FILLING, /* The same, for a pool that is filling fast. */
    WAITING_AGAIN,   /* Of a running program, only what waited: it may never stop writing. */
    WAITING_LAST,    /* All pages, and none may wait. */
};

struct waiting *waiting_new(void);
/* Accepts NULL. */
void waiting_free(struct waiting *waiting);

/* How many pages the last pass left. */
unsigned waiting_count(const struct pool_file *pool);

/* Whether one of them has waited since that time, or longer. */
bool waiting_has_older(const struct pool_file *pool, int64_t time_ns);

/* A pass is this, then the next two for each page in lease order, then waiting_end(). They do
 * nothing for a pool without profilers. */
void waiting_begin(struct pool_file *pool, enum waiting_pass pass, int64_t now_ns);

/* Narrows a peeked page to what this pass is about. Returns false if that is nothing. */
bool waiting_admits(struct pool_file *pool, struct page_lease lease, struct page_copy *page);

/* Asks for the names in a copied page. Returns whether it is to wait for them. */
bool waiting_holds(struct pool_file *pool, struct page_lease lease, const struct page_copy *page);

void waiting_end(struct pool_file *pool);

#endif
