/* A server's copy of one partition: the manifest's segments, and after them the frames of the
 * stream's packets, in local files. It has no thread, no clock and no network. One thread
 * at a time; a call may wait for the local disk. */
#ifndef SERVER_CLUSTER_LOG_TAIL_H
#define SERVER_CLUSTER_LOG_TAIL_H

#include "server/cluster/log/manifest.h"
#include "server/cluster/log/packet.h"
#include "server/cluster/nats/tap.h"
#include "server/store/disk.h"
#include "server/store/sequence.h"

/* It borrows all of them. */
struct tail_options {
    const struct disk *disk;
    struct catalog *catalog;
    const struct segment_remote *remote;
    const char *folder; /* In the bucket: STORE/P/. */
    /* For this partition alone. `keep_bytes` is its usual share. */
    struct store_limits limits;
    uint64_t roll_bytes_max; /* For the stream's sake, however many segments there are. */
};

/* Where the tail last rolled, and so what a manifest can cover. */
struct cut {
    struct tap_place place;
    uint64_t stream_bytes;
    uint64_t end;
    GBytes *marks; /* NULL if there is no such place past the manifest. */
};

/* A segment that a packet has added. */
struct adopted {
    uint64_t first;
    Tailrace__ManifestSegment *listed;
};

/* Others only read it. */
struct tail {
    struct tail_options options;
    struct manifest *manifest; /* NULL until tail_restart(). */
    struct marks *marks;       /* Borrowed. NULL at first, and once the disk has failed. */
    struct tap_place place;
    uint64_t stream_bytes;      /* Of all packets so far. */
    uint64_t promised_sequence; /* How far it had read before a restart, until it is there again. */
    struct cut cut;
    GArray *adopted; /* Past the manifest. */
    GArray *steps;   /* What each packet past the manifest has led to. */

    /* Since the last roll. */
    uint64_t rolled_bytes; /* What stream_bytes was then. */
    int64_t opened_ns;     /* When the first packet came. */
    uint64_t work;         /* What its frames cost a query. */

    int fd; /* Of the file that grows, or -1. */
    uint64_t file_bytes;
    GByteArray *unwritten;
    GArray *unlisted; /* Of struct segment_frame: those in `unwritten`. */
    struct batch_builder *builder;
    GByteArray *loss_frame;
};

/* The same on every server, since what they forget decides what they take. */
struct marks *tail_marks_new(void);

void tail_init(struct tail *tail, const struct tail_options *options);
void tail_clear(struct tail *tail);

/* Goes on from the manifest, with the marks that belong to it. It takes a reference to the one, and
 * borrows the other until the next call. */
void tail_restart(struct tail *tail, struct manifest *manifest, struct marks *marks);
/* Whether a later manifest, which it has read up to, was made of the same packets. */
bool tail_agrees(const struct tail *tail, const struct manifest *manifest);
/* Puts the segments of such a manifest in place of their frames. */
void tail_settle(struct tail *tail, struct manifest *manifest);

enum tail_take {
    TAIL_TAKEN,  /* Now or before. */
    TAIL_EARLY,  /* One that it must follow has not been. */
    TAIL_FAILED, /* The disk did. It needs tail_restart(). */
};

/* Applies the stream's next message, of so many bytes. `packet` is NULL if it is none. Once it is
 * taken, `verdicts` has one for each entry. */
enum tail_take tail_take(struct tail *tail, struct tap_place place, size_t bytes,
                         const struct packet *packet, struct sequence_verdict *verdicts,
                         struct error *err);

/* Adds an event that no packet has. Unless that gets into the manifest of a new epoch, the tail
 * needs tail_restart(). */
bool tail_add_own(struct tail *tail, const struct event *event, struct error *err);

/* Closes its active segments, and makes a cut. */
void tail_roll(struct tail *tail);
void tail_roll_if_due(struct tail *tail, int64_t now_ns);

#endif
