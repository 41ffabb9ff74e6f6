/* One subscriber's next message, while a worker fills it. */
#ifndef SERVER_LIVE_PARCEL_H
#define SERVER_LIVE_PARCEL_H

#include "server/live/feed.h"

enum {
    /* Fewer share a batch with the rows of other entries. */
    PARCEL_EXCERPT_ROWS_MIN = 1024
};

struct parcel {
    struct feed *feed;
    struct bench *bench;
    struct store_place *place; /* The feed's, in the partition that is being read. */
    bool has_gap;
    bool is_full;

    GString *text; /* JSON events; or, in the next three, batches. */
    struct batch_builder *builder;
    GByteArray *bytes;
    GArray *batch_sizes;
    GPtrArray *warnings;
};

/* One parcel at a time may own the bench's buffers. */
void parcel_begin(struct parcel *parcel, struct feed *feed, struct bench *bench, bool owns_bench);
size_t parcel_bytes(const struct parcel *parcel);
/* How much more may be planned for it. A message may pass its aim, though not by far. */
size_t parcel_room_bytes(const struct parcel *parcel);
/* Whether parcel_add() needs all of the entry decoded. */
bool parcel_needs_whole(const struct parcel *parcel, const struct store_entry *entry);
/* Adds the entry's matches, and sets the feed's place back to the first that does not fit.
 * `decoded` is the whole entry, or NULL if that is not needed. False if the disk fails. */
bool parcel_add(struct parcel *parcel, struct store_entry *entry, struct batch *decoded,
                struct error *err);
/* For protobuf: adds an encoded Batch, if it fits. The feed's place is the caller's to move. */
bool parcel_add_batch(struct parcel *parcel, const uint8_t *batch, size_t size);
/* Returns the bytes to send, which the caller frees, or NULL if there is nothing to say. */
GString *parcel_finish(struct parcel *parcel, bool has_caught_up, int64_t now_ns);

#endif
