/* The segments of a store and their synced positions: what the writer shares with readers. Every
 * call takes a lock, which is never held across I/O. */
#ifndef SERVER_STORE_CATALOG_H
#define SERVER_STORE_CATALOG_H

#include "server/store/segment.h"

struct catalog;

/* It is empty, and its next position is `first`. It borrows what it binds its segments to. */
struct catalog *catalog_new(uint64_t store, uint64_t first, struct segment_files *files,
                            struct dictionary_cache *dictionaries);
/* Accepts NULL. */
void catalog_free(struct catalog *catalog);

struct store_bounds catalog_bounds(struct catalog *catalog);
GArray *catalog_list_segments(struct catalog *catalog);

/* For readers. */

/* Appends the chunks that start below `end` and meet `range`, with a draft's blocks in place of the
 * frames that they hold, and a reference to each of their runs. */
void catalog_list_chunks(struct catalog *catalog, struct time_range range, uint64_t end,
                         GArray *chunks, GPtrArray *runs);
/* Finds the first chunk from `*position` on that starts below `end` and meets `range`, and moves
 * `*position` over what it passes by. The caller gets a reference to its run.
 * STORE_READ_FAILED means that it has come to positions which are only promised. */
enum store_read catalog_find(struct catalog *catalog, uint64_t *position, uint64_t end,
                             struct time_range range, struct chunk *found);
/* Notes that `missing` positions of a chunk cannot be read. True if it is news. */
bool catalog_note_missing(struct catalog *catalog, const struct chunk *damaged, uint64_t missing);

/* For the sealer. The calls on a draft do nothing if its segment is gone. */

/* Finds the oldest segment from `*position` on that is intact and not sealed, and moves `*position`
 * over those that never will be. */
bool catalog_find_unsealed(struct catalog *catalog, uint64_t *position,
                           struct store_segment *found);
void catalog_add_draft_block(struct catalog *catalog, uint64_t first, const struct chunk *block);
/* The caller frees it. NULL if there is none. */
struct segment *catalog_take_draft(struct catalog *catalog, uint64_t first);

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
/* The caller frees it. */
struct segment *catalog_take_oldest(struct catalog *catalog);
/* The closed segment with the positions of `sealed`, or NULL. It lasts until the writer's next
 * call. */
const struct segment *catalog_find_source(struct catalog *catalog, const struct segment *sealed);
/* Takes `sealed` in place of that one, which the caller frees. */
struct segment *catalog_replace(struct catalog *catalog, struct segment *sealed);
/* What the closed segments and their names take on disk. */
uint64_t catalog_closed_disk_bytes(struct catalog *catalog);

/* For a cluster, whose log is remote segments and then a tail of local ones. Any thread. */

/* Starts a new active segment on the file, which it takes. Those before it may be active too. */
void catalog_open_active(struct catalog *catalog, struct segment_file *file);
/* Closes all that are active. */
void catalog_close_all(struct catalog *catalog);
/* Makes `remote`, whose segments it takes, all that lies below `end`, where those end. It leaves
 * out the ones that it has dropped, and keeps those that it has. */
void catalog_settle(struct catalog *catalog, GPtrArray *remote, uint64_t end);
/* The same, but it also forgets all that lies past `end`, in one step. */
void catalog_restart(struct catalog *catalog, GPtrArray *remote, uint64_t end);
/* Says that the positions below `end` exist, also while it lacks them. 0 takes that back. */
void catalog_promise(struct catalog *catalog, uint64_t end);
/* Its bounds, with what is promised. */
struct store_bounds catalog_promised_bounds(struct catalog *catalog);
/* The part of catalog_closed_disk_bytes() that is not remote yet. */
uint64_t catalog_waiting_disk_bytes(struct catalog *catalog);
/* Drops the segments that end at `position` or before. */
void catalog_drop_up_to(struct catalog *catalog, uint64_t position);
/* Finds the newest whose index is unread, as catalog_find() does. */
bool catalog_find_unread(struct catalog *catalog, uint64_t end, struct chunk *found);
/* Takes `indexed` in place of the segment of that run, if that is still there. */
void catalog_fill(struct catalog *catalog, const struct run *unread, struct segment *indexed);
/* Whether the segment of that run is still there. */
bool catalog_has_unread(struct catalog *catalog, const struct chunk *unread);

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
