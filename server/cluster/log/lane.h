/* What one server has to store in one partition: which packets to send, when to send them again,
 * and when to give up. No I/O; times are by the steady clock. One thread at a time.
 *
 * Each packet names the one before, if that is still under way, and is taken only after it. So
 * after any doubt all are simply sent again. */
#ifndef SERVER_CLUSTER_LOG_LANE_H
#define SERVER_CLUSTER_LOG_LANE_H

#include "common/base/clock.h"
#include "server/cluster/log/packet.h"
#include "server/store/sequence.h"

/* It outlasts the election of a stream's leader, which takes up to 9 s. */
#define LANE_PATIENCE_NS (20 * NS_PER_SECOND)

struct lane_counts {
    uint64_t events;
    uint64_t frames;
    uint64_t bytes;
    uint64_t lost;
    uint64_t failures;
    uint64_t packets;
    uint64_t resent_packets;
};

struct lane_options {
    size_t partition;
    uint64_t server;
    size_t packet_bytes; /* What it fills a packet to. */
    void (*send)(void *context, size_t partition, uint64_t ticket, const GByteArray *packet);
    void *context;
    struct lane_counts *counts;
};

struct lane {
    struct lane_options options;
    GQueue waiting; /* Of its own items. */
    size_t waiting_bytes;
    GQueue flying; /* Of its own packets, by ticket. */
    size_t flying_bytes;
    uint64_t last_ticket;
    int64_t paced_ns;       /* Up to when small packets have used their allowance. */
    uintptr_t paced_sender; /* Who began the last of them. */
    int64_t resend_ns;      /* When all must go again, or 0. */
    int64_t heard_ns;       /* The last acknowledgement, or the sending that should bring one. */
    int64_t answered_ns;    /* The last answer, or the sending that should bring one. */
    int64_t full_ns;        /* Since when the stream has had no room, or 0. */
    struct error doubt;
};

/* It borrows both until append->done(). `entry`, unless NULL, is sent in place of the append. */
void lane_add(struct lane *lane, struct store_append *append, const Tailrace__PacketEntry *entry);

/* The stream, as far as this server knows. */
struct lane_room {
    uint64_t held_bytes;
    uint64_t bytes_max;
};

/* Sends, and gives up on, what is due. Returns when to call again, or INT64_MAX. */
int64_t lane_run(struct lane *lane, struct lane_room room, int64_t now_ns, int64_t wall_ns);

/* JetStream's answer: NULL, or why it has not taken the packet. */
void lane_note_ack(struct lane *lane, uint64_t ticket, const struct error *refusal, int64_t now_ns);
/* The packet has come back. Without verdicts, or with the ticket 0, all that are under way must be
 * sent again. */
void lane_note_return(struct lane *lane, uint64_t ticket, const struct sequence_verdict *verdicts,
                      size_t count, int64_t now_ns);
/* Fails all that it has. */
void lane_give_up(struct lane *lane, const char *cause);

/* How much of a stream is used. JetStream would refuse at its limit too, but its replicas can then
 * drift apart at a restart. So the last quarter is left for what other servers have under way. */
static inline uint64_t lane_bytes_max(uint64_t stream_bytes_max)
{
    return stream_bytes_max / 4 * 3;
}

static inline bool lane_is_idle(const struct lane *lane)
{
    return lane->waiting.length == 0 && lane->flying.length == 0;
}

#endif
