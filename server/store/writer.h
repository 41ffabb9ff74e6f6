/* Decides what is stored, when segments roll and when they go. It has no thread and no clock:
 * times are wall-clock arguments. One thread at a time; every call may wait for the disk. */
#ifndef SERVER_STORE_WRITER_H
#define SERVER_STORE_WRITER_H

#include "server/store/importer.h"

struct writer;

/* Borrows the recovered disk. */
struct writer *writer_new(struct disk *disk, const struct store_options *options);
/* Commits, closes the active segment and saves the marks. Accepts NULL. */
void writer_close(struct writer *writer);
/* Writes nothing more, as if the process had died. */
void writer_free(struct writer *writer);

/* The append is done by the next commit, or sooner. */
void writer_append(struct writer *writer, struct store_append *append, int64_t now_ns);
void writer_commit(struct writer *writer);

/* Rolls and removes what is due. Returns when to call again if nothing arrives, or INT64_MAX. */
int64_t writer_maintain(struct writer *writer, int64_t now_ns);

/* Looks whether the disk can be written to. Call it every few seconds, after a commit. */
void writer_check_disk(struct writer *writer);
/* Any thread may ask, and it does not wait for the disk. */
struct store_health writer_health(struct writer *writer);

/* Errands: what the sealer and imports ask of the writer, from threads of their own. */

typedef bool writer_errand(struct writer *writer, void *argument, int64_t now_ns,
                           struct error *err);

/* Runs an errand where the writer runs, and returns its result. */
struct writer_door {
    bool (*call)(void *context, writer_errand *errand, void *argument, struct error *err);
    void *context;
};

static inline bool writer_call(struct writer_door door, writer_errand *errand, void *argument,
                               struct error *err)
{
    return door.call(door.context, errand, argument, err);
}

/* Makes room for the sealer's draft to grow to so many bytes, a uint64_t. Until something new
 * has been stored it removes nothing for that, and fails with ERROR_BUSY. */
writer_errand writer_reserve_draft;
/* The argument is a struct sealed_file; see disk_replace(). */
writer_errand writer_adopt_sealed;

/* Borrows the door. */
struct import_target writer_import_target(struct writer_door *door);

#endif
