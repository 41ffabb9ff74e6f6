/* The store_view of store.h. */
#ifndef SERVER_STORE_VIEW_H
#define SERVER_STORE_VIEW_H

#include "server/store/catalog.h"

struct store_view *view_new(struct catalog *const *catalogs, struct time_range range,
                            const struct store_positions *ends);

/* The first chunk that ends past `position`, or NULL. Borrowed from the view. */
const struct chunk *view_find(const struct store_view *view, uint64_t position);

#endif
