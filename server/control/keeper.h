/* Saves the album (proto/kept.proto) or, in a cluster, this server's changes to its snapshots. Then
 * it stores the `trigger` marks of the new ones. For the HTTP thread; a worker does the writing.
 * Changes that come during a save share the next. */
#ifndef SERVER_CONTROL_KEEPER_H
#define SERVER_CONTROL_KEEPER_H

#include "server/control/album.h"
#include "server/control/answers.h"
#include "server/workers/workers.h"

/* Set the first six, and zero the rest. */
struct keeper {
    struct store *store;
    struct workers *workers;
    struct album *album;
    void (*tried)(void *context); /* After each save, also one that failed. */
    void *context;
    struct answers *answers; /* NULL unless the store is shared. */

    /* Of the album. */
    uint64_t tried_revision;
    uint64_t saved_revision;
    uint64_t whole_revision; /* What the file `snapshots` has. */
    uint64_t failures;
    int64_t failed_ns; /* By the steady clock; 0 if the last save did not fail. */
    bool is_busy;
    bool is_stopping; /* keeper_save() then does nothing. */
};

/* Fills the album. It waits for the disk. */
bool keeper_load(struct keeper *keeper, const struct plan *plan, struct error *err);
/* Call it after each change, and now and then, so that what has failed is tried again. */
void keeper_save(struct keeper *keeper);
/* Saves on the calling thread, once the worker has stopped and the mailbox has run. */
void keeper_finish(struct keeper *keeper);

#endif
