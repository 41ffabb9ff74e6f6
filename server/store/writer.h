/* Decides what is stored, when segments roll and when they go. It has no thread and no clock:
 * times are wall-clock arguments. One thread at a time; every call may wait for the disk. */
#ifndef SERVER_STORE_WRITER_H
#define SERVER_STORE_WRITER_H

#include "server/store/disk.h"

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

#endif
