/* Takes one window's unshipped events out of the ring, oldest first and a batch at a time. It does
 * no I/O and reads no clock. One thread at a time. */
#ifndef COLLECTOR_FLIGHT_EXCERPT_H
#define COLLECTOR_FLIGHT_EXCERPT_H

#include "collector/flight/ring.h"
#include "common/filter/where.h"

#define EXCERPT_OPEN_END UINT64_MAX

struct excerpt {
    struct window window;
    const struct where *where;
    uint64_t position;
    uint64_t end;             /* The caller sets it to ring_end() once the ring has the window. */
    int64_t complete_from_ns; /* As in a Part. */
    uint64_t events;
    uint64_t sifted; /* Entries before this position have been looked into. */
};

/* Borrows `where`. Its end is open. */
struct excerpt excerpt_begin(const struct ring *ring, struct window window,
                             const struct where *where);

/* Scratch space, which any number of excerpts share. */
struct cutter;

/* Batches come out with at most `batch_bytes`, but for their last event. Borrows the ring. */
struct cutter *cutter_new(struct ring *ring, size_t batch_bytes);
void cutter_free(struct cutter *cutter);

enum excerpt_state {
    EXCERPT_FOUND, /* There is an entry to cut. */
    EXCERPT_SEEKING,
    EXCERPT_CAUGHT_UP, /* With the ring, but its end is open. */
    EXCERPT_DONE,
};

/* Each of these may follow an earlier one, with no change to the ring between them. */
enum excerpt_state excerpt_seek(struct excerpt *excerpt, struct cutter *cutter);
/* For while it cannot ship: passes by the entry if it has nothing for it, and then returns false.
 */
bool excerpt_sift(struct excerpt *excerpt, struct cutter *cutter);
/* Returns false if the entry had nothing for it after all. The batch lasts until the next cut. */
bool excerpt_cut(struct excerpt *excerpt, struct cutter *cutter, struct encoded_batch *batch);
/* No excerpt gets those events again. If they could not be shipped, it is incomplete up to them. */
void excerpt_settle(struct excerpt *excerpt, struct cutter *cutter, bool is_shipped);

#endif
