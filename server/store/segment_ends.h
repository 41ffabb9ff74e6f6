/* Reads the head and the index of a segment's file, sealed or not, and nothing between them. */
#ifndef SERVER_STORE_SEGMENT_ENDS_H
#define SERVER_STORE_SEGMENT_ENDS_H

#include "server/store/segment.h"

/* What the two ends of a file say. */
struct segment_ends {
    bool has_head;
    bool has_store;
    uint64_t store;
    struct segment *indexed; /* NULL without a valid index. The caller frees it. */
};

/* Fails only on a record from a newer Tailrace. */
bool segment_read_ends(int fd, const char *path, uint64_t first, uint64_t file_bytes,
                       struct segment_ends *ends, struct error *err);

/* For a remote segment that should have these positions, from the bytes that begin with its index.
 * A sealed one may have been written for other positions. The caller frees it. */
struct segment *segment_from_index(const GByteArray *data, const char *path,
                                   const struct store_extent *positions, uint64_t index_offset,
                                   struct error *err);

#endif
