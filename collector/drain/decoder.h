/* Turns a pool's records into rows of the outbox. Records are private copies, but untrusted. */
#ifndef COLLECTOR_DRAIN_DECODER_H
#define COLLECTOR_DRAIN_DECODER_H

#include "collector/drain/outbox.h"
#include "collector/host.h"

struct decoder;

/* Borrows its arguments. */
struct decoder *decoder_new(struct outbox *outbox, const struct host *host,
                            const struct recordings *recordings);
void decoder_free(struct decoder *decoder);

/* The calls below are about this pool, until the next call. It brings the pool's `audience` up to
 * date. */
void decoder_begin(struct decoder *decoder, struct pool_file *pool);

/* Adds the page's records from its cursor on, until they end or the outbox is full. Returns the
 * offset reached. What cannot be decoded becomes a loss. */
size_t decoder_add_page(struct decoder *decoder, const struct page_copy *page);

/* Adds a span that never ended. `thread` is a thread record. */
void decoder_add_open_span(struct decoder *decoder, const struct pool_record *thread,
                           const struct pool_record *span, uint64_t end_ticks);

/* Adds a span that is still open to another builder than the outbox's, with its age as its `dur`.
 * It leaves out one that is unreadable, or that no recording wants. */
void decoder_copy_open_span(struct decoder *decoder, struct batch_builder *builder,
                            const struct pool_record *thread, const struct pool_record *span,
                            uint64_t now_ticks);

/* Streams one of Tailrace's own marks about the process, at that time and in our category. */
void decoder_add_own(struct decoder *decoder, struct event event, uint64_t ticks);

/* Adds a counter of the profiler `process`. */
void decoder_add_reading(struct decoder *decoder, struct event reading, uint64_t ticks);

/* Streams a loss. None of its events was lost before `since_ticks`, which may be 0. */
void decoder_add_loss(struct decoder *decoder, struct event loss, uint64_t since_ticks,
                      uint64_t ticks);

/* Adds a loss for damage that hides how many events it cost. */
void decoder_add_damage(struct decoder *decoder, uint64_t least_events);

#endif
