/* An open data directory, and the writes that go into it. One thread changes it; others use only
 * the fields up to the catalog. Most calls wait for the disk. */
#ifndef SERVER_STORE_DISK_H
#define SERVER_STORE_DISK_H

#include "server/store/catalog.h"
#include "server/store/kept.h"
#include "server/store/marks.h"

struct disk {
    char *path;
    uint64_t keep_bytes;
    int dir_fd; /* Holds the lock. */
    int segments_fd;
    struct segment_files *files;
    struct dictionary_cache *dictionaries;
    _Atomic uint64_t kept_bytes[KEPT_FILES]; /* Set by whoever saves each. */
    struct catalog *catalog;                 /* NULL until recovery has made it. */

    int synced_fd;
    uint64_t draft_bytes; /* What the sealer's file may grow to. */
    struct marks *marks;
    uint64_t marks_position; /* What the file covers. */
    uint64_t marks_bytes;
    GQueue unremoved; /* The names of dropped segments whose files are still there. */

    /* The active segment. The catalog learns of it with its first synced frame. */
    int fd; /* -1 if there is none. */
    struct store_segment active;
    int64_t created_ns;
    uint64_t synced_bytes;
    uint64_t written_bytes;
    GByteArray *unwritten; /* What comes after written_bytes. */
    bool needs_cut;        /* A failed write may have left bytes past synced_bytes. */
};

/* Makes and locks the directory. recover_disk() comes next. */
struct disk *disk_open(const char *path, uint64_t keep_bytes, struct error *err);
/* Writes nothing. Accepts NULL. */
void disk_free(struct disk *disk);

/* For the files that lie beside the log. */
struct disk *store_disk(struct store *store);

/* The active segment's size with all that has been appended, or 0. */
uint64_t disk_active_bytes(const struct disk *disk);
/* The most that the directory can come to take, once `more_bytes` are appended. */
uint64_t disk_used_bytes(struct disk *disk, uint64_t more_bytes);

/* Appends a frame, in a new segment if none is active, and fills in its offset and bytes. */
bool disk_append(struct disk *disk, struct segment_frame *frame, const uint8_t *body,
                 struct error *err);
/* Makes all that was appended durable. `end` is the position after it. */
bool disk_sync(struct disk *disk, uint64_t end, struct error *err);
/* After a failure of either: forgets all that is not synced. */
void disk_discard(struct disk *disk);

/* What the file system has left for this user. */
uint64_t disk_free_bytes(const struct disk *disk);
/* Writes and syncs so many bytes in a file, and removes it. */
bool disk_try_writing(const struct disk *disk, size_t bytes, struct error *err);

/* The rest need all appended frames synced and in the catalog. */

/* Closes the active segment. On failure it stays active. */
bool disk_roll(struct disk *disk, struct error *err);
bool disk_save_marks(struct disk *disk, struct error *err);
/* Overwrites `synced`. It is only a hint, so a failure is not reported. */
void disk_note_synced(struct disk *disk, uint64_t end);
/* Removes the catalog's oldest segment. If the marks cover it, frames may be unsynced. */
bool disk_drop_oldest(struct disk *disk, const struct store_segment *oldest, struct error *err);
/* Tries again to remove the files that it could not. */
void disk_retry_removals(struct disk *disk);

/* What a finished draft hands to the writer. */
struct sealed_file {
    const char *draft_name;
    struct segment *segment;
};

/* Puts the file in place of the closed segment with its positions, unless that is gone. The marks
 * must cover it. Afterwards sealed->segment is whichever of the two is not in the catalog. */
bool disk_replace(struct disk *disk, struct sealed_file *sealed, struct error *err);
/* Makes the file the last segment, while none is active. Takes sealed->segment if it succeeds. */
bool disk_adopt(struct disk *disk, struct sealed_file *sealed, struct error *err);

#endif
