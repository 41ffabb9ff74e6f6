/* Seals the segments of a store, the oldest first. It follows the active one as it grows, so that
 * queries read blocks for all but the newest events, and little is left to do when it closes.
 *
 * A segment with damage is never sealed, since its file may be worth salvaging, nor one that would
 * grow much, since retention would then remove others. The sealer has no thread
 * and no clock. One thread at a time; every call may wait for the disk and the writer. */
#ifndef SERVER_STORE_SEALER_H
#define SERVER_STORE_SEALER_H

#include "server/store/writer.h"

struct sealer;

/* Borrows the recovered disk. */
struct sealer *sealer_new(const struct disk *disk, struct writer_door door);
/* Drops what is not finished. Accepts NULL. */
void sealer_free(struct sealer *sealer);

enum sealer_step {
    SEALER_WORKED,
    SEALER_IDLE,   /* Until the log grows, rolls or loses a segment. */
    SEALER_FAILED, /* It was logged. The next step starts that segment anew. */
};

/* Does a few milliseconds of work. */
enum sealer_step sealer_step(struct sealer *sealer);

#endif
