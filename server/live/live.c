#include "server/live/live.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "server/live/cursor.h"
#include "server/live/party.h"
#include "server/query/parameters.h"

/* Growth gathers for so long, so that a busy log does not cost each subscriber a read and a message
 * for every frame. */
#define GATHER_NS_PER_SUBSCRIBER (250 * NS_PER_US)
#define GATHER_NS_MAX (50 * NS_PER_MS)

enum {
    HEARTBEAT_SECONDS = 10,
    SUBSCRIBERS_MAX = 2000,
    /* Each message waits for two threads to wake, so large ones are quicker. But every subscriber
     * may hold one, so only a few get them. */
    FEW_SUBSCRIBERS = 8,
    CROWD_AIM_BYTES = 256 << 10,
};

enum subscriber_state {
    SUBSCRIBER_IDLE,
    SUBSCRIBER_WAITING,  /* For a worker. */
    SUBSCRIBER_READING,  /* A worker has its feed. */
    SUBSCRIBER_SENDING,  /* It has a message, and waits for the socket. */
    SUBSCRIBER_DRAINING, /* It waits for that message to have left. */
    SUBSCRIBER_ENDED,
};

struct subscriber {
    struct feed feed; /* First, so that each converts to the other. */
    struct live *live;
    struct http_conn *conn; /* NULL once closed. */
    GList link;             /* In live->subscribers. */
    enum subscriber_state state;
    bool is_new;
    bool is_behind; /* At its start, or after its last read. */
    bool owes_message;
    bool owes_count; /* A message, if events have been skipped since the last. */
    bool may_warn;
    bool is_ending;
    unsigned seconds;
};

/* One job: the feeds that are read together. */
struct party {
    struct live *live;
    struct live_line *line;
    struct job job;
    struct store_positions ends;
    struct feed *feeds[PARTY_FEEDS_MAX];
    size_t count;
    bool has_failed;
    struct error err;
};

static void subscriber_free(struct subscriber *subscriber)
{
    feed_clear(&subscriber->feed);
    g_free(subscriber);
}

static struct live_line *line_of(const struct subscriber *subscriber)
{
    struct live *live = subscriber->live;
    bool lags = subscriber->is_behind && !subscriber->is_new && store_is_shared(live->store);
    return lags ? &live->lagging : &live->following;
}

static void read_if_due(struct subscriber *subscriber)
{
    struct live *live = subscriber->live;
    if (subscriber->state != SUBSCRIBER_IDLE) {
        return;
    }
    if ((subscriber->owes_count || subscriber->is_ending) && subscriber->feed.throttle.untold > 0) {
        subscriber->owes_message = true;
    }
    subscriber->owes_count = false;
    if (subscriber->is_ending) {
        live->ends = store_ends(live->store);
    }
    if (feed_lag(&subscriber->feed, &live->ends) > 0 || subscriber->owes_message) {
        subscriber->state = SUBSCRIBER_WAITING;
        g_queue_push_tail(&line_of(subscriber)->feeds, &subscriber->feed);
        /* Not at once, so that those which become due together can go together. */
        mailbox_post(live->mailbox, &live->dispatch);
    }
}

static void become_idle(struct subscriber *subscriber)
{
    subscriber->state = SUBSCRIBER_IDLE;
    read_if_due(subscriber);
    if (subscriber->is_ending && subscriber->state == SUBSCRIBER_IDLE) {
        subscriber->state = SUBSCRIBER_ENDED;
        http_close(subscriber->conn, CLOSE_GOING_AWAY, "the server is stopping");
    }
}

static void wake(void *context)
{
    struct live *live = context;
    if (live->subscribers.length == 0) {
        return;
    }
    int64_t now_ns = clock_steady_ns();
    int64_t gather_ns = (live->subscribers.length - 1) * GATHER_NS_PER_SUBSCRIBER;
    int64_t due_ns = live->woken_ns + MIN(gather_ns, GATHER_NS_MAX);
    if (now_ns < due_ns) {
        mailbox_post_at(live->mailbox, &live->wake, due_ns);
        return;
    }
    live->woken_ns = now_ns;
    live->ends = store_ends(live->store);
    for (GList *link = live->subscribers.head; link != NULL; link = link->next) {
        read_if_due(link->data);
    }
}

static void work(void *context, struct bench *bench)
{
    struct party *party = context;
    party->has_failed = !feeds_read(party->feeds, party->count, bench, &party->ends, &party->err);
}

/* Only a full socket waits for writable(). That takes a turn of the HTTP thread, which is long
 * under a flood of ingest. */
static void send_message(struct subscriber *subscriber)
{
    g_autoptr(GString) message = g_steal_pointer(&subscriber->feed.message);
    http_send(subscriber->conn, message->str, message->len, subscriber->feed.is_proto);
    if (http_can_send(subscriber->conn)) {
        become_idle(subscriber);
    } else {
        subscriber->state = SUBSCRIBER_DRAINING;
        http_want_write(subscriber->conn);
    }
}

static void dispatch(void *context);

/* One of a few, and alone in its party, with more to read. */
static bool may_read_ahead(const struct subscriber *subscriber, const struct party *party)
{
    const struct live *live = subscriber->live;
    return party->count == 1 && live->subscribers.length <= FEW_SUBSCRIBERS &&
           feed_lag(&subscriber->feed, &party->ends) > 0 && !subscriber->is_ending;
}

/* A worker makes the next message while this thread copies that one to the socket. */
static void send_and_read_ahead(struct subscriber *subscriber)
{
    g_autoptr(GString) message = g_steal_pointer(&subscriber->feed.message);
    become_idle(subscriber);
    dispatch(subscriber->live);
    http_send(subscriber->conn, message->str, message->len, subscriber->feed.is_proto);
}

static void finish_reading(struct subscriber *subscriber, const struct party *party)
{
    if (!subscriber->is_new) {
        subscriber->is_behind = feed_lag(&subscriber->feed, &party->ends) > 0;
    }
    subscriber->is_new = false;
    if (subscriber->conn == NULL) {
        subscriber_free(subscriber);
    } else if (party->has_failed) {
        log_warn("closing a subscription: %s", party->err.message);
        subscriber->state = SUBSCRIBER_DRAINING;
        http_close(subscriber->conn, CLOSE_SERVER_FAILED, party->err.message);
    } else if (subscriber->feed.message == NULL) {
        become_idle(subscriber);
    } else if (!http_can_send(subscriber->conn)) {
        subscriber->state = SUBSCRIBER_SENDING;
        http_want_write(subscriber->conn);
    } else if (may_read_ahead(subscriber, party)) {
        send_and_read_ahead(subscriber);
    } else {
        send_message(subscriber);
    }
}

static void finish_party(void *context)
{
    g_autofree struct party *party = context;
    struct live *live = party->live;
    live->idle_workers++;
    party->line->parties--;
    for (size_t i = 0; i < party->count; i++) {
        finish_reading((struct subscriber *)party->feeds[i], party);
    }
    dispatch(live);
}

static void start_party(struct live *live, struct live_line *line)
{
    struct party *party = g_new(struct party, 1);
    *party = (struct party){
        live, line, {work, {.run = finish_party, .context = party}}, .ends = live->ends};
    party->count = party_choose(&line->feeds, line->turns++, &live->ends, party->feeds);
    for (size_t i = 0; i < party->count; i++) {
        struct subscriber *subscriber = (struct subscriber *)party->feeds[i];
        subscriber->state = SUBSCRIBER_READING;
        subscriber->feed.aim_bytes =
            live->subscribers.length <= FEW_SUBSCRIBERS ? FEED_AIM_BYTES_MAX : CROWD_AIM_BYTES;
        subscriber->feed.must_send = subscriber->owes_message;
        subscriber->feed.may_warn = subscriber->may_warn;
        /* The first message is only a cursor, so that it comes at once. */
        if (subscriber->is_new) {
            party->ends = (struct store_positions){.count = live->ends.count};
        }
        subscriber->owes_message = false;
    }
    line->parties++;
    live->idle_workers--;
    workers_submit(live->workers, &party->job);
}

/* NULL if no party may start. */
static struct live_line *choose_line(struct live *live)
{
    bool may_follow = live->following.feeds.length > 0 && live->idle_workers > 0;
    bool may_lag = live->lagging.feeds.length > 0 && live->idle_workers > 0 &&
                   live->idle_workers + live->following.parties > 1;
    if (may_lag && (!may_follow || live->lagging.parties < live->following.parties)) {
        return &live->lagging;
    }
    return may_follow ? &live->following : NULL;
}

static void dispatch(void *context)
{
    struct live *live = context;
    for (struct live_line *line; (line = choose_line(live)) != NULL;) {
        start_party(live, line);
    }
}

void live_init(struct live *live, struct mailbox *mailbox)
{
    *live = (struct live){.mailbox = mailbox,
                          .wake = {.run = wake, .context = live},
                          .dispatch = {.run = dispatch, .context = live}};
}

void live_note_growth(struct live *live)
{
    mailbox_post(live->mailbox, &live->wake);
}

static void on_writable(void *state)
{
    struct subscriber *subscriber = state;
    if (subscriber->state == SUBSCRIBER_SENDING) {
        send_message(subscriber);
    } else if (subscriber->state == SUBSCRIBER_DRAINING) {
        become_idle(subscriber);
    }
}

static void on_heartbeat(void *state)
{
    struct subscriber *subscriber = state;
    struct error err;
    /* Silence would say that nothing happens, while another server may know better. */
    if (!store_is_in_touch(subscriber->live->store, &err)) {
        log_warn("closing a subscription: %s", err.message);
        http_close(subscriber->conn, CLOSE_TRY_LATER, err.message);
        return;
    }
    /* One that has paused answers no ping. TCP finds a dead one by the messages that it misses. */
    http_keep_alive(subscriber->conn);
    subscriber->may_warn = true;
    subscriber->owes_message = true;
    read_if_due(subscriber);
}

/* With a `rate`: a count that was held back may have no later message to go with. */
static void on_second(void *state)
{
    struct subscriber *subscriber = state;
    subscriber->owes_count = true;
    if (++subscriber->seconds % HEARTBEAT_SECONDS == 0) {
        on_heartbeat(subscriber);
    } else {
        read_if_due(subscriber);
    }
}

/* It still gets all that is stored. */
static void on_stopping(void *state)
{
    struct subscriber *subscriber = state;
    subscriber->is_ending = true;
    if (subscriber->state == SUBSCRIBER_IDLE) {
        become_idle(subscriber);
    }
}

static void on_closed(void *state)
{
    struct subscriber *subscriber = state;
    subscriber->conn = NULL;
    g_queue_unlink(&subscriber->live->subscribers, &subscriber->link);
    if (subscriber->state == SUBSCRIBER_WAITING) {
        g_queue_remove(&line_of(subscriber)->feeds, &subscriber->feed);
    }
    if (subscriber->state != SUBSCRIBER_READING) {
        subscriber_free(subscriber);
    }
}

static bool parse_format(const char *format, bool *is_proto, struct error *err)
{
    *is_proto = format != NULL && g_ascii_strcasecmp(format, "proto") == 0;
    return *is_proto || format == NULL || g_ascii_strcasecmp(format, "json") == 0 ||
           error_set(err, ERROR_INVALID, "format is '%.100s'; it must be json or proto", format);
}

static bool parse_start(const struct http_conn *conn, struct store *store, int64_t now_ns,
                        struct cursor *start, struct error *err)
{
    struct store_positions ends = store_ends(store);
    *start = (struct cursor){ends, INT64_MIN};
    if (http_parameter(conn, "from") != NULL) {
        start->positions = store_firsts(store);
    }
    /* A browser that reconnects repeats its first URL, and adds the header. */
    const char *cursor = http_last_event_id(conn);
    if (cursor == NULL) {
        cursor = http_parameter(conn, "cursor");
    }
    return parameter_time(conn, "from", now_ns, &start->from_ns, err) &&
           (cursor == NULL || cursor_decode(cursor, store_id(store), &ends, start, err));
}

static bool parse_feed(const struct http_conn *conn, struct store *store, struct feed *feed,
                       struct error *err)
{
    int64_t now_ns = clock_wall_ns();
    struct cursor start;
    size_t rate = 0;
    if (!parse_format(http_parameter(conn, "format"), &feed->is_proto, err) ||
        !parameter_flag(conn, "frames", &feed->with_frames, err) ||
        !parameter_count(conn, "rate", THROTTLE_RATE_MAX, &rate, err) ||
        !parse_start(conn, store, now_ns, &start, err)) {
        return false;
    }
    if (rate > 0) {
        feed->throttle = throttle_start((uint32_t)rate, clock_steady_ns());
    }
    feed->is_sse = !http_is_websocket(conn);
    feed->from_ns = start.from_ns;
    feed->filter = parameter_filter(conn, now_ns, err);
    if (feed->filter == NULL) {
        return false;
    }
    feed->places = g_new0(struct store_place, start.positions.count);
    for (size_t i = 0; i < start.positions.count; i++) {
        feed->places[i].position = start.positions.at[i];
    }
    return true;
}

bool live_open(void *context, struct http_conn *conn, struct error *err)
{
    static const struct http_handler handler = {.closed = on_closed,
                                                .writable = on_writable,
                                                .stopping = on_stopping,
                                                .tick = on_heartbeat,
                                                .tick_seconds = HEARTBEAT_SECONDS};
    static const struct http_handler handler_with_rate = {.closed = on_closed,
                                                          .writable = on_writable,
                                                          .stopping = on_stopping,
                                                          .tick = on_second,
                                                          .tick_seconds = 1};
    struct live *live = context;
    if (live->subscribers.length >= SUBSCRIBERS_MAX) {
        return error_set(err, ERROR_BUSY, "the limit of %d subscriptions is reached; close some",
                         SUBSCRIBERS_MAX);
    }
    /* Before its start is chosen, so that one that starts now is not behind. */
    live->ends = store_ends(live->store);
    struct feed feed = {.goes_alone = true};
    if (!store_is_in_touch(live->store, err) || !barrier_pass(live->barrier, conn, err) ||
        !parse_feed(conn, live->store, &feed, err)) {
        return false;
    }
    struct subscriber *subscriber = g_new(struct subscriber, 1);
    *subscriber = (struct subscriber){
        .live = live,
        .conn = conn,
        .link = {.data = subscriber},
        .is_new = true,
        .is_behind = feed_lag(&feed, &live->ends) > 0,
        .owes_message = true,
        /* Without history to judge by, a field gets until the first heartbeat to turn up. */
        .may_warn = http_parameter(conn, "from") != NULL,
        .feed = feed,
    };
    g_queue_push_tail_link(&live->subscribers, &subscriber->link);
    http_attach(conn, feed_has_rate(&feed) ? &handler_with_rate : &handler, subscriber);
    if (feed.is_sse) {
        http_start_stream(conn, "text/event-stream");
    }
    become_idle(subscriber);
    return true;
}
