/* The board's keys that begin with one word, for the HTTP thread: it tells that thread what is
 * written to them, writes this server's own, and sweeps up those that are no longer needed. */
#ifndef SERVER_SHARED_MIRROR_H
#define SERVER_SHARED_MIRROR_H

#include "server/cluster/nats/board.h"
#include "server/workers/workers.h"

struct mirror;

/* see() is called from the mailbox, in the order of the revisions. Of writes to one key that follow
 * closely it may see only the last. `word` also names the thread. */
struct mirror *mirror_start(struct store *store, struct mailbox *mailbox, const char *word,
                            void (*see)(void *context, const struct board_entry *entry),
                            void *context, struct error *err);
/* Before the store is closed. Only mirror_put() and mirror_flush() do anything after it. Accepts
 * NULL. */
void mirror_stop(struct mirror *mirror);
/* Once the mailbox has run. Accepts NULL. */
void mirror_free(struct mirror *mirror);

/* Calls see() now for all that has come. */
void mirror_deliver(struct mirror *mirror);

/* Queues a write, which replaces any of that key that still waits. NULL removes the key. Callers
 * bound how many keys they have. */
void mirror_put(struct mirror *mirror, const char *key, GBytes *value);
/* Writes them in order. After a failure the rest stay queued. It waits for the network, on any one
 * thread at a time. */
bool mirror_flush(struct mirror *mirror, struct error *err);
/* Runs a job on the mirror's own thread. */
void mirror_submit(struct mirror *mirror, struct job *job);

/* Has the steward clear away a key, unless it is written again. Every server says so of the same
 * keys, and remembers them for a minute in case it becomes the steward. Beyond 65,536, they are
 * left to the next server that starts. */
void mirror_discard(struct mirror *mirror, const struct board_entry *entry);

#endif
