/* The segments of a store and their synced positions: what the writer shares with readers. Every
 * call takes a lock, which is never held across I/O. */
#ifndef SERVER_STORE_CATALOG_H
#define SERVER_STORE_CATALOG_H

#include "server/store/segment.h"

struct catalog;

/* It is empty, and its next position is `first`. */
struct catalog *catalog_new(uint64_t store, uint64_t first);
/* Accepts NULL. */
void catalog_free(struct catalog *catalog);

struct store_bounds catalog_bounds(struct catalog *catalog);
GArray *catalog_list_segments(struct catalog *catalog);
GArray *catalog_list_extents(struct catalog *catalog, struct time_range range, uint64_t end);

/* For readers. */

struct catalog_hit {
    struct store_segment segment;
    struct chunk chunk;
};

/* Finds the first chunk from `*position` on that starts below `end` and meets `range`, and moves
 * `*position` over what it passes by. Never STORE_READ_FAILED. */
enum store_read catalog_find(struct catalog *catalog, uint64_t *position, uint64_t end,
                             struct time_range range, struct catalog_hit *hit);
/* Notes that `missing` positions of the chunk with `position` cannot be read. True if it is news.
 */
bool catalog_note_missing(struct catalog *catalog, uint64_t position, uint64_t missing);

/* For the writer. */

/* Takes the segment, which must start at the catalog's end. */
void catalog_add(struct catalog *catalog, struct segment *segment);
/* See segments_date_holes(). */
void catalog_date_holes(struct catalog *catalog, int64_t now_ns);
/* Adds to the active segment, or to a new one if there is none. */
void catalog_add_frame(struct catalog *catalog, const struct segment_frame *frame);
void catalog_encode_active_index(struct catalog *catalog, GByteArray *out);
void catalog_close_active(struct catalog *catalog, uint64_t file_bytes);
/* False if there is none but the active one. */
bool catalog_oldest(struct catalog *catalog, struct store_segment *oldest);
void catalog_drop_oldest(struct catalog *catalog);
/* What the closed segments and their names take on disk. */
uint64_t catalog_closed_disk_bytes(struct catalog *catalog);

/* A file's size in whole blocks. */
static inline uint64_t disk_bytes(uint64_t bytes)
{
    return (bytes + 4095) / 4096 * 4096;
}

/* A file that grew by many small syncs lies in pieces, and `du` counts the blocks that list them.
 */
static inline uint64_t segment_disk_bytes(uint64_t bytes)
{
    return disk_bytes(bytes) + disk_bytes(bytes / 256);
}

#endif
