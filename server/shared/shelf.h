/* A list of byte strings of any size, which all servers follow and any may replace: one of the
 * lists of proto/shared.proto. */
#ifndef SERVER_SHARED_SHELF_H
#define SERVER_SHARED_SHELF_H

#include "server/cluster/nats/board.h"

/* It never changes. */
struct shelf_list {
    uint64_t revision;
    GPtrArray *items;     /* Of GBytes. NULL if it cannot be read, */
    struct error trouble; /* for this reason. */
};

/* Drops the items of `list`, which may be zeroed, and takes a reference to the other's. */
void shelf_list_assign(struct shelf_list *list, const struct shelf_list *other);

struct shelf;

/* changed() is called with each new list, as a watcher of the board is, and with the first before
 * this returns. It may keep a reference to the items. This waits for the network. */
struct shelf *shelf_open(struct board *board, const char *name,
                         void (*changed)(void *context, const struct shelf_list *list),
                         void *context, struct error *err);
/* Before the store is closed. Accepts NULL. */
void shelf_close(struct shelf *shelf);

/* Returns once changed() has had all that any server had written at the call. */
bool shelf_catch_up(struct shelf *shelf, struct error *err);
/* Replaces the list that has this revision. Only the items that it lacked are written. Unless that
 * fails, it then tries to catch up. It waits for the network. */
enum board_write shelf_replace(struct shelf *shelf, uint64_t revision, const GPtrArray *items,
                               struct error *err);

/* For such items. */
GPtrArray *shelf_items_new(void);
/* For tables with items as their keys, beside g_bytes_equal(). */
guint shelf_hash_item(const void *item);

/* For a writer that has met its `count`th conflict in a row. Pauses, so that writers fall out of
 * step; or fails, if those are too many. */
bool shelf_back_off(unsigned count, struct error *err);

#endif
