/* Sends appends to their partitions' streams in packets, and sends again until those come back. It
 * has a thread, on which it answers them. Any thread may call what is here, and only
 * publisher_call() and publisher_stop() wait. */
#ifndef SERVER_CLUSTER_LOG_PUBLISHER_H
#define SERVER_CLUSTER_LOG_PUBLISHER_H

#include "server/cluster/log/lane.h"
#include "server/cluster/log/partition.h"

/* It borrows all of them. */
struct publisher_options {
    struct jetstream *jetstream;
    struct partition *const *partitions;
    size_t partition_count;
    uint64_t server;
    size_t packet_bytes;            /* What it fills a packet to. */
    const atomic_bool *is_disowned; /* The streams are then another cluster's. */
    /* Brings the partitions' marks up to date, or fails soon. */
    bool (*catch_up)(void *context, struct error *err);
    void *context;
};

struct publisher;

struct publisher *publisher_start(const struct publisher_options *options, struct error *err);
/* Answers all appends first, within seconds. It ignores news from then on. Accepts NULL. */
void publisher_stop(struct publisher *publisher);
/* After jetstream_cancel(), once the partitions have stopped. Accepts NULL. */
void publisher_free(struct publisher *publisher);

/* As store_append(). */
void publisher_append(struct publisher *publisher, struct store_append *append);
/* Stores one or the other in that partition: a frame that has no name, or an entry with a segment
 * or marks. */
bool publisher_call(struct publisher *publisher, size_t partition, const struct store_append *frame,
                    const Tailrace__PacketEntry *entry, struct error *err);

/* That of struct partition_listener. */
void publisher_note_return(struct publisher *publisher, size_t partition, uint64_t ticket,
                           const struct sequence_verdict *verdicts, size_t count);

/* What this server has had stored. */
struct lane_counts publisher_counts(struct publisher *publisher);

#endif
