/* Follows one partition's stream into its tail, on a thread of its own. Any thread may call what is
 * here. Unless it says otherwise, a call may wait for a write to the local disk. */
#ifndef SERVER_CLUSTER_LOG_PARTITION_H
#define SERVER_CLUSTER_LOG_PARTITION_H

#include "server/cluster/log/tail.h"
#include "server/cluster/s3/bucket.h"

#include <stdatomic.h>

/* On the partition's thread, or that of partition_offer(). They must not block. */
struct partition_listener {
    /* After packets or a manifest. `has_rolled` if there are new closed segments or a new cut. */
    void (*changed)(void *context, bool has_rolled);
    /* A packet of this server has come back. `verdicts` is NULL if it came too early. */
    void (*returned)(void *context, size_t partition, uint64_t ticket,
                     const struct sequence_verdict *verdicts, size_t count);
    void *context;
};

/* It borrows all of them. */
struct partition_options {
    size_t number;
    const char *cluster_name;
    uint64_t server;
    struct jetstream *jetstream;
    struct board *board;
    struct bucket *bucket;
    struct tail_options tail; /* But for the folder. */
    struct partition_listener listener;
};

/* The names, and what may be read without a lock. */
struct partition {
    size_t number;
    char *stream;
    char *subject;
    char *folder;
    struct catalog *catalog;
    _Atomic uint64_t held_bytes; /* Of the packets that no manifest covers. */
    _Atomic uint64_t bytes_max;  /* The stream's limit. */
    _Atomic uint64_t sequence;   /* Of the last packet read. */
    atomic_bool has_caught_up;   /* Since it started, or its disk failed. */
};

/* The caller frees them. */
char *partition_stream_name(const char *cluster_name, size_t number);
char *partition_subject(const char *cluster_name, size_t number);

struct partition *partition_new(const struct partition_options *options);
bool partition_start_following(struct partition *partition, struct error *err);
void partition_ask_to_stop(struct partition *partition);
/* After that, jetstream_cancel() and bucket_cancel(). */
void partition_stop(struct partition *partition);
/* Accepts NULL. */
void partition_free(struct partition *partition);

/* The newest on the board. It waits for the network. */
struct manifest *partition_fetch_manifest(const struct partition *partition, struct error *err);
/* A manifest that was just written, or seen on the board. */
void partition_offer(struct partition *partition, const struct board_entry *entry);
void partition_offer_manifest(struct partition *partition, struct manifest *manifest);
/* Has it start again from the manifest on the board. */
void partition_reload(struct partition *partition);

/* The stream has a message of that sequence. It does not wait. */
void partition_expect(struct partition *partition, uint64_t sequence);
/* What the leader has answered, having been asked when the partition had read up to `sequence`. */
void partition_note_state(struct partition *partition, uint64_t sequence,
                          const struct stream_state *state);
/* Waits until it has read so far, or fails with the cause at a time by the steady clock. */
bool partition_await(struct partition *partition, uint64_t sequence, int64_t deadline_ns,
                     struct error *err);
/* It does not wait. */
bool partition_is_in_touch(struct partition *partition, struct error *err);

/* The stream does not go on from what the partition has read. */
struct stuck {
    int64_t for_ns;       /* 0 if it does. */
    bool must_start_over; /* It has other packets in their place, or the marks are lost. */
    uint64_t gap_end;     /* Or it lacks the next ones up to this sequence, unless that is 0. */
};

/* It does not wait. */
struct stuck partition_stuck(struct partition *partition);

struct mark partition_mark(struct partition *partition, const struct stream_id *stream);
/* Sets `*found` only if one of them has a mark for the stream. */
bool partitions_find_stream(struct partition *const *partitions, size_t count,
                            const struct stream_id *stream, size_t *found);
/* Adds its hosts to those. It does not wait. */
void partition_add_hosts(struct partition *partition, struct hosts *hosts);

/* What is to be sealed, at one moment. */
struct backlog {
    struct manifest *manifest;
    struct cut cut;
    uint64_t first;     /* Retention has dropped what lies below. */
    GArray *segments;   /* Of struct store_segment: from the manifest's end to the cut. */
    GPtrArray *adopted; /* Of struct adopted, also those that retention has dropped. */
};

/* Makes a cut at the end, if there is anything before that. */
void partition_roll(struct partition *partition);
/* The same, after an event of tail_add_own(). */
bool partition_roll_after(struct partition *partition, const struct event *event,
                          struct error *err);
/* False if it has not reached the newest manifest yet. */
bool partition_take_backlog(struct partition *partition, struct backlog *backlog);
void backlog_clear(struct backlog *backlog);

#endif
