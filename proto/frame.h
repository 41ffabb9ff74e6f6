/* A frame: one batch with a name and a checksum. The same bytes go into the spool, over the link
 * and into a segment.
 *
 * It is `struct frame_header`, little-endian, followed by the encoded Batch. It is valid when the
 * magic, version and length are right and `checksum` is the XXH3 (64 bits) of all that follows
 * that field. Magic, checksum, version and length keep their places in every version. */
#ifndef PROTO_FRAME_H
#define PROTO_FRAME_H

#include "proto/batch_builder.h"

#define FRAME_MAGIC "TRFR"

enum {
    FRAME_VERSION = 1,
    FRAME_BYTES_MAX = 1000000,
    STREAM_ID_BYTES = 16,
};

struct stream_id {
    uint8_t bytes[STREAM_ID_BYTES];
};

/* A frame's place in its stream. */
struct frame_name {
    struct stream_id stream; /* Random for each start of a collector. */
    uint64_t sequence;       /* From 1. */
    /* The batch tallies of all earlier frames of the stream, summed. The tallies on both sides of
     * a gap give the exact number of events in it. */
    uint64_t tally;
};

struct frame_header {
    char magic[4];
    uint32_t length; /* Of the whole frame. */
    uint64_t checksum;
    uint32_t version;
    uint32_t events;
    struct frame_name name;
    uint64_t own_tally;
    int64_t first_ns; /* The least and greatest `time`, so that readers can pass the frame by. */
    int64_t last_ns;
};

_Static_assert(sizeof(struct frame_header) == 80, "the frame header is a wire format");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "formats are copied, not swapped");

/* Appends the builder's events as a frame, empties the builder and returns the header. */
struct frame_header frame_encode(GByteArray *out, const struct frame_name *name,
                                 struct batch_builder *builder);

/* The same for a batch that is encoded already. */
struct frame_header frame_wrap(GByteArray *out, const struct frame_name *name,
                               const struct encoded_batch *batch);

/* Checks that `data` is exactly one frame, as it was written. A newer version is
 * ERROR_UNSUPPORTED. */
bool frame_check(const uint8_t *data, size_t size, struct frame_header *header, struct error *err);

/* Decodes the batch of a frame that has passed frame_check(), and checks the header against it. */
bool frame_decode(const uint8_t *data, size_t size, struct batch *batch, struct error *err);

static inline bool stream_id_equal(const struct stream_id *a, const struct stream_id *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

#endif
