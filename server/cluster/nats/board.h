/* The cluster's key-value store in JetStream, which proto/cluster.proto lists the keys of. Any
 * thread; every call but board_watch() and board_is_in_touch() waits for the network, for some
 * seconds at most. A failure is ERROR_BUSY with the cause, and a write that fails may have been
 * made.
 *
 * A key is words of letters, digits, '-' and '_' with dots between. Each write to any key gets the
 * next revision. */
#ifndef SERVER_CLUSTER_NATS_BOARD_H
#define SERVER_CLUSTER_NATS_BOARD_H

#include "common/base/error.h"

#include <glib.h>
#include <stdint.h>

enum {
    BOARD_VALUE_BYTES_MAX = 1000000 /* A larger one is ERROR_LIMIT. */
};

struct board;
struct jetstream;

/* Makes the store if there is none, and returns once it has read it. Borrows the connection. */
struct board *board_open(struct jetstream *jetstream, const char *name, uint64_t replicas,
                         struct error *err);
/* After jetstream_cancel(). Accepts NULL. */
void board_close(struct board *board);

struct board_entry {
    const char *key;
    GBytes *value;     /* NULL if there is none, or it was removed. */
    uint64_t revision; /* Of the last write, which may be the removal. 0 if there was none. */
};

/* With its own key, and a reference to the value, until board_entry_clear(). */
struct board_entry board_entry_copy(const struct board_entry *entry);
void board_entry_clear(struct board_entry *entry);
/* For one on the heap. */
void board_entry_free(void *entry);

/* The newest value. The caller drops it; the key is the caller's own. */
bool board_get(struct board *board, const char *key, struct board_entry *entry, struct error *err);

#define BOARD_ANY_REVISION UINT64_MAX

enum board_write {
    BOARD_WRITTEN,
    BOARD_CONFLICT, /* The key has another revision. */
    BOARD_FAILED,
};

/* Writes entry->value, or removes the key if that is NULL, provided that the key is still at
 * entry->revision. It then sets that to the new one. */
enum board_write board_put(struct board *board, struct board_entry *entry, struct error *err);
/* A removed key still takes room. This forgets the write at that revision, and tells no
 * watcher. One that has been away since before that write never learns of it. */
bool board_forget(struct board *board, uint64_t revision, struct error *err);

/* Calls see() with the entry of each key that begins with `start`, and from then on with each
 * write to one, in the order of the revisions. Where writes to a key follow closely, or NATS was
 * away, it may see only the last. The calls come from the board's thread or, before this returns,
 * from the caller's; never two at once. They must not block or call the board. The entry is
 * borrowed. */
void board_watch(struct board *board, const char *start,
                 void (*see)(void *context, const struct board_entry *entry), void *context);
/* Ends the watches that have this context. */
void board_unwatch(struct board *board, void *context);
/* Returns once the watchers have seen all that was written before the call. */
bool board_catch_up(struct board *board, struct error *err);
/* Whether the watchers are up to date, give or take some seconds. */
bool board_is_in_touch(struct board *board, struct error *err);

#endif
