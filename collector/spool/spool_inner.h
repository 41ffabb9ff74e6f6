/* What appending (spool.c), sending (spool_send.c), syncing (spool_sync.c) and recovery
 * (spool_recover.c) share. */
#ifndef COLLECTOR_SPOOL_SPOOL_INNER_H
#define COLLECTOR_SPOOL_SPOOL_INNER_H

#include "collector/spool/spool.h"
#include "collector/spool/spool_file.h"

#include <pthread.h>

/* Where the sender is. */
struct spool_cursor {
    uint64_t number; /* Of a file. */
    uint64_t offset; /* In that file. */
    bool has_place;
    struct frame_name place; /* The frame that the server expects next on this connection. */
    GByteArray *bytes;
};

struct spool {
    char *path;
    int dir_fd;
    int room_fd;
    int ack_fd;
    uint64_t limit_bytes;
    void (*wake)(void *context);
    void *wake_context;

    /* The appending thread's. */
    struct frame_name next;
    uint64_t next_number;
    GByteArray *frame;
    GByteArray *record;
    Tailrace__Note *last_note;
    GArray *wrecks; /* Of uint64_t file numbers, ascending. */

    /* The sending thread's. It alone removes files, so it reads them without the lock. */
    struct spool_cursor cursor;

    pthread_mutex_t lock; /* Guards what follows, and the files' fields. */
    GQueue files;
    struct spool_file *current; /* The one being appended to, or NULL. */
    int current_fd;
    bool is_holding; /* The last frame of `current` has not been released. */
    uint64_t bytes;
    uint64_t wanted_bytes; /* By the events that were last refused; 0 if none were. */
    uint64_t spooled_frames;
    int sync_errno; /* Not 0 while a file cannot be synced. */
};

/* Takes in the files that earlier starts left. */
bool spool_recover(struct spool *spool, struct error *err);

/* With the lock held. */
void spool_close_current(struct spool *spool);

#endif
