/* The frames that the server has not acknowledged yet, on disk, oldest first. It never evicts: when
 * it is full it refuses. One thread appends and another sends. */
#ifndef COLLECTOR_SPOOL_SPOOL_H
#define COLLECTOR_SPOOL_SPOOL_H

#include "proto/frame.h"
#include "proto/state.pb-c.h"

#define SPOOL_CORRUPT_LOSS "spool_corrupt"

enum {
    SPOOL_BYTES_MIN = 64 << 10
};

struct spool;

/* Takes in what earlier starts left, whatever its state, and begins a new stream. Fails for a file
 * of a newer format, or one that we may not read. */
struct spool *spool_open(const char *path, uint64_t limit_bytes, struct error *err);
void spool_free(struct spool *spool);

struct spool_status {
    struct stream_id stream;
    uint64_t bytes;
    uint64_t limit_bytes;
    uint64_t spooled_frames; /* Those found at the start, and all since. */
    uint64_t waiting_frames;
    int64_t oldest_wall_ns; /* About when the first of those was spooled. */
};

/* How many of its `spooled_frames` the server has. */
static inline uint64_t spool_acknowledged_frames(const struct spool_status *status)
{
    return status->spooled_frames - MIN(status->waiting_frames, status->spooled_frames);
}

/* Waits while a frame is being written. */
struct spool_status spool_status(struct spool *spool);
/* Returns false instead, and leaves `status` as it is. */
bool spool_try_status(struct spool *spool, struct spool_status *status);

/* ---- For the thread that appends ---- */

/* The note of the last frame that an earlier start spooled, or NULL. */
const Tailrace__Note *spool_last_note(const struct spool *spool);

/* How many files were so damaged that they do not tell how many events they lost. They are deleted
 * by spool_forget_wrecks(), to be called once that loss is spooled. */
unsigned spool_wrecks(const struct spool *spool);
void spool_forget_wrecks(struct spool *spool);

enum spool_room {
    SPOOL_EVENTS,
    SPOOL_LOSSES, /* May also use the room that is kept back from events. */
};

/* Fails with ERROR_BUSY while the events that were last refused would still not fit. */
bool spool_check_room(struct spool *spool, struct error *err);

/* Appends the builder's events as the stream's next frame, and empties the builder. ERROR_BUSY
 * means that the spool is full, and ERROR_LIMIT that the frame could never fit. */
bool spool_append(struct spool *spool, struct batch_builder *builder, const Tailrace__Note *note,
                  enum spool_room room, struct error *err);

/* The same for a batch that is encoded already, and covers nothing in a pool. */
bool spool_append_encoded(struct spool *spool, const struct encoded_batch *batch,
                          struct error *err);

/* Lets the frame just appended be sent. Until then it cannot be acknowledged and deleted, so its
 * note stays on disk while it is being applied. */
void spool_release(struct spool *spool);

/* Becomes readable when a full spool has made room; the caller reads it empty. */
int spool_room_fd(const struct spool *spool);
/* The same, when any frame has been acknowledged. */
int spool_ack_fd(const struct spool *spool);

/* ---- For the thread that sends ---- */

/* `wake` is called, on the appending thread, when there is more to send. */
void spool_on_release(struct spool *spool, void (*wake)(void *context), void *context);

/* What to send next: a frame, or else a Skip (see link.proto) to `place`. */
struct spool_item {
    const uint8_t *frame; /* Lasts until the next call. */
    size_t frame_bytes;
    struct frame_name place;
    const char *cause; /* NULL if nothing is lost. */
};

/* Starts again from the oldest frame, for a new connection. */
void spool_rewind(struct spool *spool);
/* Returns false when all has been sent. */
bool spool_next(struct spool *spool, struct spool_item *item);

/* Returns whether that was news. */
bool spool_acknowledge(struct spool *spool, const struct stream_id *stream, uint64_t sequence);
/* From the next rewind on, the frame is skipped as a loss. */
void spool_refuse(struct spool *spool, const struct stream_id *stream, uint64_t sequence);

/* Syncs the files that were written before `before_ns` and are still here. A frame that the server
 * takes promptly so never costs a write to this host's disk. It stops at a file that fails. The
 * next call goes on from that file, and appends fail until then. */
void spool_sync(struct spool *spool, int64_t before_ns);

#endif
