/* A partition from within: what partition.c shares with follower.c, its thread, and backlog.c. */
#ifndef SERVER_CLUSTER_LOG_FOLLOWER_H
#define SERVER_CLUSTER_LOG_FOLLOWER_H

#include "common/base/bell.h"
#include "server/cluster/log/partition.h"

struct follower {
    struct partition partition; /* First, so that each converts to the other. */
    struct partition_options options;
    pthread_t thread;
    struct bell bell;
    bool is_running;
    atomic_bool must_reload;
    _Atomic uint64_t roll_sequence; /* The tail rolls once it has read this packet, unless 0. */

    /* The thread's. */
    struct tap tap;
    struct arena *arena;
    bool has_disk_failed;
    bool lacks_marks; /* It has others in their place, which serve only for a new epoch. */
    int64_t moved_ns; /* When it last read a packet, or made a new consumer for lack of one. */

    GMutex tail_lock; /* For these two. It is taken before the next lock. */
    struct tail tail;
    struct manifest *offered; /* One that the tail has not reached yet, or NULL. */

    GMutex lock; /* For what follows. It is held briefly. */
    GCond advanced;
    /* The tail borrows them while it is sound. Their hosts are listed from here, so that a listing
     * neither waits for the disk nor loses them when that fails. */
    struct marks *marks;
    uint64_t wanted;
    char *leader;     /* Of the stream, or NULL. */
    int64_t fresh_ns; /* When it was last known to be up to date, or to be getting there. */
    bool is_loaded;
    /* These three make a struct stuck. */
    int64_t stuck_ns;
    bool must_start_over;
    uint64_t gap_end;
    uint64_t goal; /* The stream's last sequence when it was last asked, or 0. */
    struct error trouble;
};

void follower_note_trouble(struct follower *follower, const struct error *err);
/* Of the leader that a packet came from, which may come and go between two looks at the stream. */
void follower_note_source(struct follower *follower);
/* With the lock. */
void follower_note_stuck(struct follower *follower);
/* Calls the listener's changed(), with no lock. */
void follower_tell(const struct follower *follower, bool has_rolled);

/* These two are called with the tail's lock. */

void follower_show_progress(struct follower *follower);
/* Takes the manifest that was offered, if the tail has reached it. Returns whether it did. */
bool follower_settle_if_reached(struct follower *follower);

#endif
