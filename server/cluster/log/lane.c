#include "server/cluster/log/lane.h"

#include "common/base/log.h"

/* JetStream's cost is by the message. So past a burst, small appends gather: for long if they come
 * from many links, and briefly if their sender may be waiting to send the next. */
#define CROWD_PACE_NS (100 * NS_PER_MS)
#define PACE_NS (20 * NS_PER_MS)
#define BURST_NS (2 * NS_PER_SECOND)
#define REFUSED_NS (250 * NS_PER_MS)
#define UNANSWERED_NS (2 * NS_PER_SECOND)
/* Sealing usually makes room within this. */
#define FULL_NS (3 * NS_PER_SECOND)
#define FULL_POLL_NS (20 * NS_PER_MS)

enum {
    UNPACED_BYTES = 256 << 10,
    WINDOW_BYTES_MAX = 2 << 20, /* Each byte under way is also in memory twice more. */
    WINDOW_SHARE = 32,          /* Of the stream. */
};

struct item {
    struct store_append *append;
    const Tailrace__PacketEntry *entry;
    size_t bytes;
};

struct flight {
    uint64_t ticket;
    GByteArray *packet;
    GQueue items;
    /* It is answered once it has both: the leader then counts it for other servers' queries. */
    bool is_acked;
    struct sequence_verdict *verdicts;
};

void lane_add(struct lane *lane, struct store_append *append, const Tailrace__PacketEntry *entry)
{
    struct item *item = g_new(struct item, 1);
    *item = (struct item){append, entry,
                          entry != NULL ? PACKET_BYTES_MAX : packet_append_bytes(append)};
    g_queue_push_tail(&lane->waiting, item);
    lane->waiting_bytes += item->bytes;
}

/* Answers. */

static void fail_items(GQueue *items, const struct error *err)
{
    for (struct item *item; (item = g_queue_pop_head(items)) != NULL; g_free(item)) {
        sequence_fail(item->append, err);
        item->append->done(item->append);
    }
}

static void land(struct lane *lane)
{
    struct flight *flight = g_queue_pop_head(&lane->flying);
    lane->flying_bytes -= flight->packet->len;
    g_byte_array_unref(flight->packet);
    g_free(flight->verdicts);
    g_free(flight);
}

static void refuse_waiting(struct lane *lane, const char *cause)
{
    struct error err;
    error_set(&err, ERROR_BUSY, "cannot store in partition %zu: %s", lane->options.partition,
              cause);
    log_warn("%s", err.message);
    lane->options.counts->failures++;
    fail_items(&lane->waiting, &err);
    lane->waiting_bytes = 0;
}

void lane_give_up(struct lane *lane, const char *cause)
{
    struct error err;
    error_set(&err, ERROR_BUSY,
              "NATS has not confirmed a write to partition %zu, which it may yet store: %s",
              lane->options.partition, cause);
    while (lane->flying.length > 0) {
        fail_items(&((struct flight *)lane->flying.head->data)->items, &err);
        land(lane);
    }
    refuse_waiting(lane, cause);
}

static void count(struct lane_counts *counts, const struct item *item, enum sequence_step step)
{
    if (item->entry != NULL && item->entry->segment != NULL && step == SEQUENCE_FRAME) {
        counts->events += item->entry->segment->events;
        counts->bytes += item->entry->segment->bytes;
    } else if (item->entry == NULL && (step == SEQUENCE_FRAME || step == SEQUENCE_LOSS)) {
        struct frame_header header = {.events = 1};
        if (step == SEQUENCE_FRAME) {
            memcpy(&header, item->append->frame, sizeof header);
        }
        counts->frames++;
        counts->events += header.events;
        counts->bytes += item->bytes;
    }
}

static void answer(struct lane *lane, const struct item *item, struct sequence_verdict verdict)
{
    struct store_append *append = item->append;
    struct lane_counts *counts = lane->options.counts;
    count(counts, item, verdict.step);
    counts->lost = batch_add_lost(counts->lost, verdict.lost);
    if (append->sender->failure.code != ERROR_NONE) {
        append->taken = false;
    } else {
        sequence_answer(append, verdict);
    }
    append->done(append);
}

static void resend_by(struct lane *lane, int64_t due_ns)
{
    lane->resend_ns = lane->resend_ns == 0 ? due_ns : MIN(lane->resend_ns, due_ns);
}

static struct flight *find_flight(const struct lane *lane, uint64_t ticket)
{
    for (const GList *link = lane->flying.head; link != NULL; link = link->next) {
        if (((const struct flight *)link->data)->ticket == ticket) {
            return link->data;
        }
    }
    return NULL;
}

static void answer_landed(struct lane *lane, int64_t now_ns)
{
    for (struct flight *flight; (flight = g_queue_peek_head(&lane->flying)) != NULL &&
                                flight->is_acked && flight->verdicts != NULL;) {
        const struct sequence_verdict *verdict = flight->verdicts;
        for (struct item *item; (item = g_queue_pop_head(&flight->items)) != NULL; g_free(item)) {
            answer(lane, item, *verdict++);
        }
        land(lane);
        lane->doubt.code = ERROR_NONE;
        lane->answered_ns = now_ns;
    }
}

void lane_note_return(struct lane *lane, uint64_t ticket, const struct sequence_verdict *verdicts,
                      size_t count, int64_t now_ns)
{
    struct flight *flight = find_flight(lane, ticket);
    if (ticket != 0 && (flight == NULL || flight->verdicts != NULL)) {
        return;
    }
    if (flight == NULL || verdicts == NULL || count != flight->items.length) {
        resend_by(lane, now_ns + REFUSED_NS);
        return;
    }
    flight->verdicts = g_memdup2(verdicts, count * sizeof *verdicts);
    answer_landed(lane, now_ns);
}

void lane_note_ack(struct lane *lane, uint64_t ticket, const struct error *refusal, int64_t now_ns)
{
    struct flight *flight = find_flight(lane, ticket);
    if (flight != NULL && refusal != NULL) {
        lane->doubt = *refusal;
        resend_by(lane, now_ns + REFUSED_NS);
    } else if (flight != NULL) {
        flight->is_acked = true;
        lane->heard_ns = now_ns;
        answer_landed(lane, now_ns);
    }
}

/* Sending. */

static void send_flight(struct lane *lane, struct flight *flight)
{
    flight->is_acked = false;
    lane->options.send(lane->options.context, lane->options.partition, flight->ticket,
                       flight->packet);
}

static void resend(struct lane *lane, int64_t now_ns)
{
    lane->resend_ns = 0;
    lane->heard_ns = now_ns;
    for (GList *link = lane->flying.head; link != NULL; link = link->next) {
        lane->options.counts->resent_packets++;
        send_flight(lane, link->data);
    }
}

/* INT64_MAX if all that are under way only have to come back. */
static int64_t resend_due_ns(const struct lane *lane)
{
    int64_t due_ns = lane->resend_ns != 0 ? lane->resend_ns : INT64_MAX;
    for (const GList *link = lane->flying.tail; link != NULL; link = link->prev) {
        if (!((const struct flight *)link->data)->is_acked) {
            return MIN(due_ns, lane->heard_ns + UNANSWERED_NS);
        }
    }
    return due_ns;
}

static struct flight *pack(struct lane *lane, int64_t wall_ns)
{
    struct flight *flight = g_new(struct flight, 1);
    size_t room = MIN(lane->waiting_bytes, lane->options.packet_bytes);
    *flight = (struct flight){.ticket = ++lane->last_ticket,
                              .packet = g_byte_array_sized_new(room + 128)};
    Tailrace__Packet head = TAILRACE__PACKET__INIT;
    head.server = lane->options.server;
    head.ticket = flight->ticket;
    head.arrived_ns = wall_ns;
    MESSAGE_SET(&head, after, lane->flying.length > 0 ? flight->ticket - 1 : 0);
    packet_encode_head(flight->packet, &head);
    size_t bytes = 0;
    for (struct item *item; (item = g_queue_peek_head(&lane->waiting)) != NULL &&
                            (bytes == 0 || bytes + item->bytes <= lane->options.packet_bytes);) {
        g_queue_push_tail_link(&flight->items, g_queue_pop_head_link(&lane->waiting));
        bytes += item->bytes;
        if (item->entry != NULL) {
            packet_encode_entry(flight->packet, item->entry);
        } else {
            packet_encode_append(flight->packet, item->append);
        }
    }
    lane->waiting_bytes -= bytes;
    return flight;
}

static int64_t wait_for_room(struct lane *lane, int64_t now_ns)
{
    lane->full_ns = lane->full_ns == 0 ? now_ns : lane->full_ns;
    if (now_ns - lane->full_ns < FULL_NS || lane->flying.length > 0) {
        return now_ns + FULL_POLL_NS;
    }
    refuse_waiting(lane, "its stream is full, as nothing is being sealed into S3");
    return INT64_MAX;
}

static int64_t send_new(struct lane *lane, struct lane_room room, int64_t now_ns, int64_t wall_ns)
{
    uint64_t window_bytes = MIN(room.bytes_max / WINDOW_SHARE, WINDOW_BYTES_MAX);
    while (lane->waiting.length > 0 && lane->flying_bytes < window_bytes) {
        if (room.held_bytes + lane->flying_bytes >= lane_bytes_max(room.bytes_max)) {
            return wait_for_room(lane, now_ns);
        }
        lane->full_ns = 0;
        if (lane->waiting_bytes < MIN(UNPACED_BYTES, lane->options.packet_bytes)) {
            const struct store_sender *sender =
                ((struct item *)lane->waiting.head->data)->append->sender;
            bool is_crowd = sender->host != NULL && (uintptr_t)sender != lane->paced_sender;
            int64_t due_ns =
                MAX(lane->paced_ns, now_ns - BURST_NS) + (is_crowd ? CROWD_PACE_NS : PACE_NS);
            if (due_ns > now_ns) {
                return due_ns;
            }
            lane->paced_ns = due_ns;
            lane->paced_sender = (uintptr_t)sender;
        }
        if (lane->flying.length == 0) {
            lane->resend_ns = 0;
            lane->heard_ns = now_ns;
            lane->answered_ns = now_ns;
        }
        struct flight *flight = pack(lane, wall_ns);
        g_queue_push_tail(&lane->flying, flight);
        lane->flying_bytes += flight->packet->len;
        lane->options.counts->packets++;
        send_flight(lane, flight);
    }
    return INT64_MAX;
}

int64_t lane_run(struct lane *lane, struct lane_room room, int64_t now_ns, int64_t wall_ns)
{
    if (lane->flying.length > 0 && now_ns >= lane->answered_ns + LANE_PATIENCE_NS) {
        lane_give_up(lane,
                     lane->doubt.code != ERROR_NONE ? lane->doubt.message : "NATS does not answer");
    } else if (lane->flying.length > 0 && now_ns >= resend_due_ns(lane)) {
        resend(lane, now_ns);
    }
    int64_t due_ns = send_new(lane, room, now_ns, wall_ns);
    if (lane->flying.length == 0) {
        return due_ns;
    }
    int64_t resend_ns = resend_due_ns(lane);
    due_ns = MIN(due_ns, lane->answered_ns + LANE_PATIENCE_NS);
    return MIN(due_ns, resend_ns);
}
