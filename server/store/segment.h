/* What is known of one segment, and the records that say it. No locks; see catalog.h. */
#ifndef SERVER_STORE_SEGMENT_H
#define SERVER_STORE_SEGMENT_H

#include "proto/message.h"
#include "proto/record.h"
#include "proto/store.pb-c.h"
#include "server/store/run.h"
#include "server/store/store.h"

#define SEGMENT_DIRECTORY "segments"
/* Keeps an index within SEGMENT_RECORD_BYTES_MAX. */
#define SEGMENT_BYTES_MAX (UINT64_C(4) << 30)

enum {
    SEGMENT_FILE_MODE = 0600,
    SEGMENT_CHUNK_BYTES = 256 << 10,
    SEGMENT_RECORD_BYTES_MAX = 2 << 20,
    SEGMENT_META_BYTES_MAX = 1 << 20, /* For the arena that unpacks a head or a frame's meta. */
};

/* Some frames, one sealed block, or a hole, which has no bytes. */
struct chunk {
    struct store_extent extent;
    uint64_t offset;
    uint64_t bytes; /* Of a block: only its head. */
    uint64_t missing;
    uint64_t lost;   /* Of a block: the sum of its loss events' values. */
    struct run *run; /* Borrowed from the segment. */
};

struct segment {
    struct store_segment info;
    GArray *chunks;            /* Of struct chunk. They cover its positions, in order. */
    GPtrArray *runs;           /* The first is for frames and holes. */
    struct segment_file *file; /* NULL until it is bound. */
    uint64_t index_offset;     /* If it was written as a draft, or is known by its index. */
    struct file_span marks;    /* Of a sealed one. */
    struct segment *draft;     /* Blocks for its first positions, while it is being sealed. */
};

static inline struct chunk *segment_chunk(const struct segment *segment, size_t index)
{
    return &g_array_index(segment->chunks, struct chunk, index);
}

/* The index of the first chunk that ends past `position`, or their count. */
size_t chunks_search(const GArray *chunks, uint64_t position);

/* A SEGMENT_FRAME record. */
struct segment_frame {
    uint64_t offset;
    uint64_t bytes;
    uint64_t position;
    uint64_t synced;
    uint64_t lost;
    int64_t arrived_ns;
    const char *host;
    struct frame_header header;
};

struct segment *segment_new(uint64_t first, enum segment_state state);
/* A closed one that is known only from outside. Takes the file, which is remote. */
struct segment *segment_new_unread(const struct store_segment *info, uint64_t index_offset,
                                   struct segment_file *file);
/* Accepts NULL. */
void segment_free(struct segment *segment);
bool segment_parse_name(const char *name, uint64_t *first);
/* Gives it and its runs their file, unless they have it. */
void segment_bind(struct segment *segment, struct segment_files *files,
                  struct dictionary_cache *dictionaries);
bool segment_has_damaged_run(const struct segment *segment);
/* Moves one that is not bound to other positions, and names it after them. */
void segment_move(struct segment *segment, uint64_t first);

/* Forgets its frames below `first`, which is where one starts. */
void segment_cut_front(struct segment *segment, uint64_t first);

/* It must start at the segment's end. */
void segment_add_chunk(struct segment *segment, const struct chunk *chunk);
/* The frame must start at the segment's end. */
void segment_add_frame(struct segment *segment, const struct segment_frame *frame);
/* Adds the positions up to `end` as lost. They have no times until segments_date_holes(). */
void segment_add_hole(struct segment *segment, uint64_t end);
/* Gives each hole of a log the times that span the chunks on both sides of it. With none before, it
 * has no start; with none after, it reaches `now_ns`. */
void segments_date_holes(struct segment *const *segments, size_t count, int64_t now_ns);

void segment_encode_head(GByteArray *out, enum record_type type, uint64_t store, uint64_t first,
                         int64_t now_ns);
void segment_encode_frame(GByteArray *out, const struct segment_frame *frame, const uint8_t *body);
/* The index and the end, for a file that has `offset` bytes before them. */
void segment_encode_index(GByteArray *out, const struct segment *segment, uint64_t store,
                          uint64_t offset);
void segment_encode_end(GByteArray *out, uint64_t index_offset);
/* The most that head, index and end add to so many bytes of frames. */
uint64_t segment_overhead_bytes(uint64_t bytes);

/* False if it is no frame's record. Resets `arena`, where frame->host then lives. */
bool segment_decode_frame(const struct record *record, struct arena *arena,
                          struct segment_frame *frame);

/* NULL if it does not fit a file with that first position. The caller frees it. */
struct segment *segment_decode_index(const Tailrace__SegmentIndex *index, uint64_t first,
                                     uint64_t index_offset);

#endif
