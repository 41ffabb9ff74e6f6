/* What the batch under construction covers. Nothing in a pool changes until its frame is in the
 * spool with this note, so a failure or a kill at any point only means reading the pool again. */
#ifndef COLLECTOR_DRAIN_NOTE_H
#define COLLECTOR_DRAIN_NOTE_H

#include "collector/drain/pages.h"
#include "proto/message.h"
#include "proto/state.pb-c.h"

struct note_pool {
    struct pool_file *pool;
    struct pool_ledger ledger; /* As it will be. */
    GArray *pages;             /* Of uint64_t triples: page, lease, offset. */
    uint64_t events;
    bool is_done;
};

struct note;

struct note *note_new(void);
void note_free(struct note *note);

/* The pool's part of the note. A pool's entries are made together, before the next pool's. */
struct note_pool *note_pool(struct note *note, struct pool_file *pool);
void note_page(struct note_pool *part, struct page_lease lease, uint64_t offset);

/* The message lasts until the note is next changed. */
Tailrace__Note *note_message(struct note *note);

/* Both empty the note. */
void note_apply(struct note *note);
void note_drop(struct note *note);

/* Applies a note from the spool to those of its pools that are in `pools_by_id`. */
void note_apply_again(const Tailrace__Note *message, GHashTable *pools_by_id);

#endif
