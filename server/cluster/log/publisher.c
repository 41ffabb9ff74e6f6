#include "server/cluster/log/publisher.h"

#include "common/base/clock.h"
#include "common/base/thread.h"

#include <inttypes.h>
#include <semaphore.h>
#include <xxhash.h>

#define STOP_NS (3 * NS_PER_SECOND)

struct publisher {
    struct publisher_options options;
    natsInbox *inbox; /* JetStream answers to INBOX.PARTITION.TICKET. */
    natsSubscription *acks;
    sem_t acks_ended;
    GAsyncQueue *news; /* Of struct news. It holds what callers have lent, and the answers to it. */
    pthread_t thread;
    bool is_running;

    /* The thread's. */
    struct lane lanes[STORE_PARTITIONS_MAX];
    struct lane_counts counts;
    size_t turn;
    int64_t caught_up_ns; /* When it last began to. */
    struct error lag;     /* Why that failed, if it did. */
    int64_t stop_ns;      /* 0 until it is to stop. */

    GMutex lock;
    struct lane_counts shown_counts;
};

enum news_kind {
    NEWS_APPEND,
    NEWS_CALL,
    NEWS_ACK,
    NEWS_RETURN,
    NEWS_STOP,
};

struct news {
    enum news_kind kind;
    size_t partition;
    uint64_t ticket;
    int64_t posted_ns;
    struct store_append *append;
    const Tailrace__PacketEntry *entry;
    struct error *refusal;             /* Owned, or NULL. */
    struct sequence_verdict *verdicts; /* Likewise. */
    size_t count;
};

static void post(struct publisher *publisher, struct news news)
{
    g_async_queue_push(publisher->news, g_memdup2(&news, sizeof news));
}

static void news_free(void *item)
{
    struct news *news = item;
    g_free(news->refusal);
    g_free(news->verdicts);
    g_free(news);
}

/* Choosing a partition. */

/* One serves for all that was waiting when it began. */
static bool catch_up_for(struct publisher *publisher, const struct news *news, struct error *err)
{
    if (publisher->caught_up_ns <= news->posted_ns) {
        publisher->caught_up_ns = clock_steady_ns();
        if (publisher->options.catch_up(publisher->options.context, &publisher->lag)) {
            publisher->lag.code = ERROR_NONE;
        }
    }
    *err = publisher->lag;
    return err->code == ERROR_NONE;
}

/* By its host, so that a host's streams follow each other in order. But a stream stays where it is,
 * so that no frame is stored twice when its host comes back under another name. */
static bool place_stream(struct publisher *publisher, const struct news *news, size_t *partition,
                         struct error *err)
{
    const struct publisher_options *options = &publisher->options;
    const struct store_append *append = news->append;
    if (partitions_find_stream(options->partitions, options->partition_count, &append->name.stream,
                               partition)) {
        return true;
    }
    for (size_t i = 0; i < options->partition_count; i++) {
        if (!partition_is_in_touch(options->partitions[i], err)) {
            return false;
        }
    }
    /* Another server may have taken its first frames a moment ago. */
    if (append->name.sequence > 1 && !catch_up_for(publisher, news, err)) {
        return false;
    }
    /* Again, since a partition may have been without its marks the first time. */
    if (partitions_find_stream(options->partitions, options->partition_count, &append->name.stream,
                               partition)) {
        return true;
    }
    const char *host = append->sender->host;
    g_assert(options->partition_count > 0);
    *partition = XXH3_64bits(host, strlen(host)) % options->partition_count;
    return true;
}

static bool place_sender(struct publisher *publisher, const struct news *news, struct error *err)
{
    struct store_sender *sender = news->append->sender;
    const struct stream_id *stream = &news->append->name.stream;
    if (sender->has_partition && stream_id_equal(&sender->stream, stream)) {
        return true;
    }
    if (sender->host == NULL) {
        sender->partition = publisher->turn++ % publisher->options.partition_count;
    } else if (!place_stream(publisher, news, &sender->partition, err)) {
        return false;
    }
    sender->stream = *stream;
    sender->has_partition = true;
    return true;
}

/* What this server has read is durable, so what adds nothing to that need not be sent. */
static bool answer_if_known(const struct publisher *publisher, struct store_append *append)
{
    if (append->sender->host == NULL) {
        return false;
    }
    struct partition *partition = publisher->options.partitions[append->sender->partition];
    struct sequence_verdict verdict =
        sequence_judge(append, partition_mark(partition, &append->name.stream));
    if (verdict.step == SEQUENCE_KNOWN) {
        sequence_answer(append, verdict);
    }
    return verdict.step == SEQUENCE_KNOWN;
}

static void take_append(struct publisher *publisher, const struct news *news)
{
    struct store_append *append = news->append;
    struct error err = append->sender->failure;
    if (err.code != ERROR_NONE || !place_sender(publisher, news, &err)) {
        sequence_fail(append, &err);
    } else if (!answer_if_known(publisher, append)) {
        lane_add(&publisher->lanes[append->sender->partition], append, NULL);
        return;
    }
    append->done(append);
}

/* The thread. */

static void send_packet(void *context, size_t number, uint64_t ticket, const GByteArray *packet)
{
    struct publisher *publisher = context;
    const struct partition *partition = publisher->options.partitions[number];
    struct jetstream *jetstream = publisher->options.jetstream;
    g_autofree char *reply = g_strdup_printf("%s.%zu.%" PRIu64, publisher->inbox, number, ticket);
    natsStatus status = natsConnection_PublishRequest(jetstream->connection, partition->subject,
                                                      reply, packet->data, (int)packet->len);
    if (status != NATS_OK) {
        struct error err;
        jetstream_fail(jetstream, status, partition->stream, &err);
        lane_note_ack(&publisher->lanes[number], ticket, &err, clock_steady_ns());
    }
}

static void take_news(struct publisher *publisher, struct news *news)
{
    struct lane *lane = &publisher->lanes[news->partition];
    switch (news->kind) {
    case NEWS_APPEND:
        take_append(publisher, news);
        break;
    case NEWS_CALL:
        lane_add(lane, news->append, news->entry);
        break;
    case NEWS_ACK:
        lane_note_ack(lane, news->ticket, news->refusal, clock_steady_ns());
        break;
    case NEWS_RETURN:
        lane_note_return(lane, news->ticket, news->verdicts, news->count, clock_steady_ns());
        break;
    case NEWS_STOP:
        publisher->stop_ns = clock_steady_ns() + STOP_NS;
        break;
    }
    news_free(news);
}

/* Returns when to run them again, or INT64_MAX if all are idle. */
static int64_t run_lanes(struct publisher *publisher)
{
    int64_t due_ns = INT64_MAX;
    for (size_t i = 0; i < publisher->options.partition_count; i++) {
        struct lane *lane = &publisher->lanes[i];
        const struct partition *partition = publisher->options.partitions[i];
        if (lane_is_idle(lane)) {
            continue;
        }
        int64_t now_ns = clock_steady_ns();
        if (publisher->stop_ns != 0 && now_ns >= publisher->stop_ns) {
            lane_give_up(lane, "the server is stopping");
            continue;
        }
        if (*publisher->options.is_disowned) {
            lane_give_up(lane, "NATS has lost this server's cluster");
            continue;
        }
        struct lane_room room = {partition->held_bytes, partition->bytes_max};
        int64_t own_ns = lane_run(lane, room, now_ns, clock_wall_ns());
        due_ns = MIN(due_ns, own_ns);
    }
    g_mutex_lock(&publisher->lock);
    publisher->shown_counts = publisher->counts;
    g_mutex_unlock(&publisher->lock);
    return due_ns;
}

static void *run(void *context)
{
    struct publisher *publisher = context;
    int64_t due_ns = INT64_MAX;
    while (due_ns != INT64_MAX || publisher->stop_ns == 0) {
        due_ns = publisher->stop_ns != 0 ? MIN(due_ns, publisher->stop_ns) : due_ns;
        int64_t sleep_ns = MAX(due_ns - clock_steady_ns(), 0);
        struct news *news =
            due_ns == INT64_MAX
                ? g_async_queue_pop(publisher->news)
                : g_async_queue_timeout_pop(publisher->news, sleep_ns / NS_PER_US + 1);
        for (int more = g_async_queue_length(publisher->news); news != NULL; more--) {
            take_news(publisher, news);
            news = more > 0 ? g_async_queue_pop(publisher->news) : NULL;
        }
        due_ns = run_lanes(publisher);
    }
    return NULL;
}

/* Other threads. */

static void on_ack(natsConnection *connection G_GNUC_UNUSED,
                   natsSubscription *subscription G_GNUC_UNUSED, natsMsg *ack, void *context)
{
    struct publisher *publisher = context;
    char *rest = NULL;
    struct news news = {.kind = NEWS_ACK};
    news.partition =
        g_ascii_strtoull(natsMsg_GetSubject(ack) + strlen(publisher->inbox) + 1, &rest, 10);
    if (news.partition < publisher->options.partition_count && *rest == '.') {
        news.ticket = g_ascii_strtoull(rest + 1, NULL, 10);
        uint64_t sequence = 0;
        struct error err;
        if (jetstream_read_ack(ack, &sequence, &err)) {
            partition_expect(publisher->options.partitions[news.partition], sequence);
        } else {
            news.refusal = g_memdup2(&err, sizeof err);
        }
        post(publisher, news);
    }
    natsMsg_Destroy(ack);
}

static void on_acks_ended(void *context)
{
    sem_post(&((struct publisher *)context)->acks_ended);
}

static bool listen_for_acks(struct publisher *publisher, struct error *err)
{
    struct jetstream *jetstream = publisher->options.jetstream;
    natsStatus status = natsInbox_Create(&publisher->inbox);
    if (status == NATS_OK) {
        g_autofree char *subject = g_strconcat(publisher->inbox, ".*.*", NULL);
        status = natsConnection_Subscribe(&publisher->acks, jetstream->connection, subject, on_ack,
                                          publisher);
    }
    if (status == NATS_OK) {
        status = natsSubscription_SetOnCompleteCB(publisher->acks, on_acks_ended, publisher);
    }
    if (status != NATS_OK) {
        g_clear_pointer(&publisher->acks, natsSubscription_Destroy);
        return error_set(err, ERROR_IO, "cannot subscribe in NATS: %s", natsStatus_GetText(status));
    }
    return true;
}

struct publisher *publisher_start(const struct publisher_options *options, struct error *err)
{
    struct publisher *publisher = g_new0(struct publisher, 1);
    publisher->options = *options;
    publisher->news = g_async_queue_new_full(news_free);
    publisher->turn = options->server;
    sem_init(&publisher->acks_ended, 0, 0);
    g_mutex_init(&publisher->lock);
    for (size_t i = 0; i < options->partition_count; i++) {
        publisher->lanes[i].options = (struct lane_options){
            i, options->server, options->packet_bytes, send_packet, publisher, &publisher->counts};
    }
    publisher->is_running = listen_for_acks(publisher, err) &&
                            thread_start(&publisher->thread, "publish", run, publisher, err);
    if (!publisher->is_running) {
        publisher_free(publisher);
        return NULL;
    }
    return publisher;
}

void publisher_stop(struct publisher *publisher)
{
    if (publisher != NULL) {
        post(publisher, (struct news){.kind = NEWS_STOP});
        pthread_join(publisher->thread, NULL);
    }
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) {
    }
}

void publisher_free(struct publisher *publisher)
{
    if (publisher == NULL) {
        return;
    }
    if (publisher->acks != NULL) {
        natsSubscription_Destroy(publisher->acks);
        await(&publisher->acks_ended);
    }
    natsInbox_Destroy(publisher->inbox);
    sem_destroy(&publisher->acks_ended);
    g_async_queue_unref(publisher->news);
    g_mutex_clear(&publisher->lock);
    g_free(publisher);
}

void publisher_append(struct publisher *publisher, struct store_append *append)
{
    post(publisher, (struct news){NEWS_APPEND, .posted_ns = clock_steady_ns(), .append = append});
}

struct call {
    struct store_append append; /* First, so that each converts to the other. */
    sem_t done;
};

static void end_call(struct store_append *append)
{
    sem_post(&((struct call *)append)->done);
}

bool publisher_call(struct publisher *publisher, size_t partition, const struct store_append *frame,
                    const Tailrace__PacketEntry *entry, struct error *err)
{
    struct store_sender sender = {0};
    struct call call = {.append = frame != NULL ? *frame : (struct store_append){0}};
    call.append.sender = &sender;
    call.append.done = end_call;
    sem_init(&call.done, 0, 0);
    post(publisher, (struct news){NEWS_CALL, partition, .append = &call.append, .entry = entry});
    await(&call.done);
    sem_destroy(&call.done);
    *err = sender.failure;
    return call.append.taken;
}

void publisher_note_return(struct publisher *publisher, size_t partition, uint64_t ticket,
                           const struct sequence_verdict *verdicts, size_t count)
{
    post(publisher, (struct news){NEWS_RETURN, partition, ticket, .count = count,
                                  .verdicts = g_memdup2(verdicts, count * sizeof *verdicts)});
}

struct lane_counts publisher_counts(struct publisher *publisher)
{
    g_mutex_lock(&publisher->lock);
    struct lane_counts counts = publisher->shown_counts;
    g_mutex_unlock(&publisher->lock);
    return counts;
}
