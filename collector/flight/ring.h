/* The flight ring: encoded batches in a fixed amount of memory, of which the oldest make way for
 * new ones. It reads no clock. One thread at a time.
 *
 * A position counts the bytes that were ever added, so it names one entry for good. */
#ifndef COLLECTOR_FLIGHT_RING_H
#define COLLECTOR_FLIGHT_RING_H

#include "collector/flight/window.h"
#include "proto/batch_builder.h"
#include "proto/orders.h"

struct ring;

/* Rounds down to whole blocks. `now_ns` is how far back it reaches until it first overwrites. Too
 * small or too large a size is ERROR_INVALID. */
struct ring *ring_new(uint64_t bytes, int64_t now_ns, struct error *err);
/* Accepts NULL. */
void ring_free(struct ring *ring);

/* The batch_builder_bytes() at which a batch should be kept, so that few events go at a time. */
size_t ring_batch_bytes(const struct ring *ring);

/* Takes the builder's events, of which there must be one, and empties it. An event that is larger
 * than the ring counts as overwritten. */
void ring_keep(struct ring *ring, struct batch_builder *builder, int64_t now_ns);

/* An event that was dated after its arrival counts as of its arrival, for `since_ns`. */
Tailrace__Reach ring_reach(const struct ring *ring);
/* False only if no event of it overlaps the window. */
bool ring_may_have(const struct ring *ring, struct window window);

/* The positions of the oldest entry and of the next to come. */
uint64_t ring_start(const struct ring *ring);
uint64_t ring_end(const struct ring *ring);

/* One batch. It holds until the next ring_keep(). */
struct ring_entry {
    uint64_t position;
    uint64_t next;
    struct batch_summary summary;
    uint32_t batch_bytes;
    uint32_t unshipped;
};

/* Moves `*position`, which is not before ring_start(), to the next entry before `end` that may have
 * unshipped events in the window. It takes only so many steps: after false, go on unless `end` or
 * ring_end() is reached. */
bool ring_seek(const struct ring *ring, uint64_t *position, uint64_t end, struct window window,
               struct ring_entry *entry);

/* Puts the encoded batch in place of what `out` has. */
void ring_read(const struct ring *ring, const struct ring_entry *entry, GByteArray *out);

bool ring_is_shipped(const struct ring *ring, const struct ring_entry *entry, uint32_t row);
/* The rows must be unshipped. NULL stands for all of the batch's. */
void ring_set_shipped(struct ring *ring, struct ring_entry *entry, const uint32_t *rows,
                      uint32_t count);

#endif
