/* The batches under construction, one for the stream and one for the flight ring, with their note,
 * and the step that makes all of them take effect. */
#ifndef COLLECTOR_DRAIN_OUTBOX_H
#define COLLECTOR_DRAIN_OUTBOX_H

#include "collector/clock/timebase.h"
#include "collector/drain/losses.h"
#include "collector/drain/note.h"
#include "collector/profilers/totals.h"
#include "collector/spool/memo.h"
#include "collector/spool/spool.h"

/* Is told of each commit. Its functions may be NULL. */
struct outbox_watcher {
    /* Both batches are whole. */
    void (*before_commit)(void *context);
    /* After a success it may take the flight batch, whose events nothing can bring again. */
    void (*after_commit)(void *context, bool is_committed);
    void *context;
};

struct outbox {
    struct batch_builder *builder;
    struct batch_builder *flight_builder;
    struct note *note;
    uint64_t batch_number; /* Changes whenever the builders are emptied. */
    size_t full_bytes;
    size_t flight_full_bytes;

    struct outbox_watcher watcher;
    bool has_unclean_exit; /* In the stream's batch. */

    /* For the note, beside the pools; 0 if the batch has no such events. */
    uint64_t emit_id;
    uint64_t arrears_reported;

    struct spool *spool;
    struct memo *memo;
    struct timebase *timebase;
    GHashTable *pending_losses;
    double pending_lost[LOSS_CAUSES];

    /* What has been spooled since the collector started. */
    uint64_t events;
    uint64_t frames;
    GHashTable *losses;       /* A cause, to a pointer to its count. */
    double lost[LOSS_CAUSES]; /* The same for metrics, whose labels are not for `emit` to choose. */
    struct profiler_totals profiled;
};

/* Borrows its arguments. */
struct outbox *outbox_new(struct spool *spool, struct memo *memo, struct timebase *timebase);
void outbox_free(struct outbox *outbox);

static inline bool outbox_is_full(const struct outbox *outbox)
{
    return batch_builder_bytes(outbox->builder) >= outbox->full_bytes ||
           batch_builder_bytes(outbox->flight_builder) >= outbox->flight_full_bytes;
}

/* Adds any event to the stream's batch, and counts it if it is a loss. */
void outbox_add(struct outbox *outbox, const struct event *event);
void outbox_add_to(struct outbox *outbox, enum destination destination, const struct event *event);

/* Spools the stream's batch, if it has events, applies the note and keeps the flight batch. On
 * failure all are dropped. Either way the outbox is empty afterwards. */
bool outbox_commit(struct outbox *outbox, enum spool_room room, struct error *err);
void outbox_drop(struct outbox *outbox);

/* Spools a batch of a snapshot as a frame of its own, and fails as spool_append() does. */
bool outbox_ship(struct outbox *outbox, const struct encoded_batch *batch, struct error *err);

#endif
