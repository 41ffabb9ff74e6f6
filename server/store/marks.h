/* How far each stream has been taken, and the `marks` file's content. One thread at a time. When
 * full, it forgets the stream that has been silent longest. */
#ifndef SERVER_STORE_MARKS_H
#define SERVER_STORE_MARKS_H

#include "proto/record.h"
#include "proto/store.pb-c.h"
#include "server/store/hosts.h"

#define MARKS_FILE "marks"

enum {
    MARKS_STREAMS_MIN = 256,
    MARKS_STREAMS_MAX = 65536,
};

struct mark {
    uint64_t sequence; /* The last one taken; 0 for a stream that is not known. */
    uint64_t tally;    /* That of the frame after it. */
};

static inline struct mark mark_after(const struct frame_header *header)
{
    return (struct mark){header->name.sequence, header->name.tally + header->own_tally};
}

struct marks;

/* Streams and hosts may each take a thirty-second of `keep_bytes`. */
struct marks *marks_new(uint64_t keep_bytes);
/* Accepts NULL. */
void marks_free(struct marks *marks);

/* They share the file, and unlike the rest may be used by any thread. */
struct hosts *marks_hosts(struct marks *marks);

struct mark marks_get(const struct marks *marks, const struct stream_id *stream);
void marks_set(struct marks *marks, const struct stream_id *stream, struct mark mark);
/* Takes note of a stored frame, for its stream and its host. An imported one has neither. */
void marks_note_frame(struct marks *marks, const struct frame_header *header, const char *host,
                      int64_t arrived_ns, uint64_t lost);

/* The most that marks_encode() appends. */
uint64_t marks_file_bytes(const struct marks *marks);
void marks_encode(const struct marks *marks, enum record_type type, uint64_t store,
                  uint64_t position, GByteArray *out);
/* Takes the streams that are further along, and unless they are counted already adds the hosts. */
void marks_load(struct marks *marks, const Tailrace__Marks *saved, bool with_hosts);

#endif
