#include "server/ingest/ingest.h"

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "server/ingest/link.h"

#include <inttypes.h>

enum {
    APPEND_BYTES = 1024, /* Charged for each, so that tiny ones are bounded too. */
    TICK_SECONDS = 2,    /* Well within the 15 s of silence after which a collector gives up. */
    HELLO_TICKS = 10 / TICK_SECONDS,
    STALL_TICKS = 3, /* A message has stalled if it grows by less than STALL_BYTES in these. */
    STALL_BYTES = 4096,
};

struct append {
    struct store_append stored; /* First, so that each converts to the other. */
    struct task task;
    struct link *link;
    void *memory; /* Holds the frame or the cause. */
    size_t charged_bytes;
    int64_t submitted_ns;
};

static void resume(void *context)
{
    room_resume_links(context);
}

struct ingest *ingest_new(struct store *store, struct mailbox *mailbox, struct barrier *barrier,
                          struct control *control, struct census *census, uint64_t host_rate)
{
    struct ingest *ingest = g_new0(struct ingest, 1);
    ingest->store = store;
    ingest->mailbox = mailbox;
    ingest->barrier = barrier;
    ingest->control = control;
    ingest->census = census;
    ingest->resume = (struct task){.run = resume, .context = ingest};
    ingest->host_rate = host_rate;
    ingest->arena = arena_new(UP_ARENA_BYTES);
    ingest->batch = batch_new();
    ingest->links_by_host =
        g_hash_table_new_full(hash_str, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    ingest->rosters = rosters_new(census != NULL);
    census_set_source(census, ingest_describe_own, ingest);
    return ingest;
}

void ingest_free(struct ingest *ingest)
{
    if (ingest != NULL) {
        arena_free(ingest->arena);
        batch_free(ingest->batch);
        g_hash_table_unref(ingest->links_by_host);
        rosters_free(ingest->rosters);
        g_free(ingest);
    }
}

struct ingest_counts ingest_counts(const struct ingest *ingest)
{
    struct ingest_counts counts = ingest->counts;
    counts.waiting_bytes = ingest->waiting_bytes;
    return counts;
}

static void list_link(struct link *link)
{
    GHashTable *by_host = link->ingest->links_by_host;
    GPtrArray *links = g_hash_table_lookup(by_host, link->sender.host);
    if (links == NULL) {
        links = g_ptr_array_new();
        g_hash_table_insert(by_host, g_strdup(link->sender.host), links);
    }
    g_ptr_array_add(links, link);
}

static void unlist_link(struct link *link)
{
    GHashTable *by_host = link->ingest->links_by_host;
    GPtrArray *links = g_hash_table_lookup(by_host, link->sender.host);
    g_ptr_array_remove(links, link);
    if (links->len == 0) {
        g_hash_table_remove(by_host, link->sender.host);
    }
}

static void free_if_finished(struct link *link)
{
    if (link->conn == NULL && link->waiting_bytes == 0) {
        g_array_unref(link->acks);
        g_free(link->sender.host);
        g_free(link);
    }
}

/* Answers. */

static void fail_link(struct link *link, const struct up_fault *fault)
{
    /* An earlier message that the store turns down comes before a later one's refusal. */
    if (link->fault.close_code != 0 && !link->fault.is_refusal) {
        return;
    }
    link->fault = *fault;
    const char *host = link->sender.host;
    log_warn("closing the link from %s: %s", host != NULL ? host : http_peer(link->conn),
             fault->err.message);
    http_want_write(link->conn);
}

static void fail_link_for(struct link *link, unsigned close_code, const char *reason)
{
    struct up_fault fault = {.close_code = close_code};
    error_set(&fault.err, ERROR_INVALID, "%s", reason);
    fail_link(link, &fault);
}

static void add_ack(struct link *link, const struct stream_id *stream, uint64_t sequence)
{
    struct ack *last =
        link->acks->len == 0 ? NULL : &g_array_index(link->acks, struct ack, link->acks->len - 1);
    if (last != NULL && stream_id_equal(&last->stream, stream)) {
        last->sequence = MAX(last->sequence, sequence);
    } else {
        g_array_append_vals(link->acks, &(struct ack){*stream, sequence}, 1);
    }
}

static void answer_append(struct link *link, const struct store_append *stored)
{
    if (stored->taken) {
        add_ack(link, &stored->name.stream, stored->mark);
    } else if (link->sender.failure.code == ERROR_INVALID) {
        fail_link_for(link, CLOSE_PROTOCOL, link->sender.failure.message);
    } else {
        /* The path is for the server's log. The cause comes last, and is what the sender needs. */
        g_autofree char *reason = g_strconcat("the server cannot store frames for now",
                                              strrchr(link->sender.failure.message, ':'), NULL);
        fail_link_for(link, CLOSE_SERVER_FAILED, reason);
    }
    http_want_write(link->conn);
}

static void count_frame(struct ingest_counts *counts, const struct append *append)
{
    const struct store_append *stored = &append->stored;
    if (!stored->taken && stored->sender->failure.code == ERROR_INVALID) {
        counts->invalid++;
    } else if (!stored->taken) {
        counts->unwritten++;
    } else if (stored->is_duplicate) {
        counts->duplicate++;
    } else {
        metrics_timing_add(&counts->until_durable, clock_steady_ns() - append->submitted_ns);
    }
}

static void finish_append(void *context)
{
    struct append *append = context;
    struct link *link = append->link;
    struct ingest *ingest = link->ingest;
    link->waiting_bytes -= append->charged_bytes;
    ingest->waiting_bytes -= append->charged_bytes;
    if (append->stored.frame != NULL) {
        count_frame(&ingest->counts, append);
    }
    if (link->conn != NULL) {
        answer_append(link, &append->stored);
    }
    g_free(append->memory);
    g_free(append);
    free_if_finished(link);
    room_resume_links(ingest);
}

static void send_down(struct link *link, bool refuses)
{
    struct down down = {
        .welcomes = link->owes_welcome,
        .acks = link->acks,
        .refused = refuses ? &link->fault : NULL,
        .clock = link->owes_offset ? link->clock.offset : (struct clock_offset){0},
    };
    if (clock_gauge_is_due(&link->clock, clock_steady_ns())) {
        down.clock_probe = clock_gauge_probe(&link->clock, clock_steady_ns(), clock_wall_ns());
    }
    g_autoptr(GByteArray) out = g_byte_array_new();
    down_encode(out, &down);
    if (link->peer != NULL && link->fault.close_code == 0) {
        peer_append_orders(link->peer, out);
    }
    http_send(link->conn, out->data, out->len, true);
}

static void on_writable(void *state)
{
    struct link *link = state;
    bool closes = link->fault.close_code != 0 && link->waiting_bytes == 0;
    bool refuses = closes && link->fault.is_refusal;
    if (link->owes_welcome || link->owes_down || link->acks->len > 0 || refuses) {
        link->owes_down = false; /* First, since orders that do not fit ask for another. */
        send_down(link, refuses);
        link->owes_welcome = false;
        link->owes_offset = false;
        g_array_set_size(link->acks, 0);
    }
    if (link->pause != NULL) {
        room_resume_links(link->ingest);
    }
    if (closes) {
        http_close(link->conn, link->fault.close_code, link->fault.err.message);
    }
}

/* Messages. */

static void on_stored(struct store_append *stored)
{
    struct append *append = (struct append *)stored;
    mailbox_post(append->link->ingest->mailbox, &append->task);
}

/* Takes `memory`. */
static void submit(struct link *link, struct store_append stored, void *memory, size_t bytes)
{
    struct append *append = g_new(struct append, 1);
    *append = (struct append){
        .stored = stored,
        .task = {.run = finish_append, .context = append},
        .link = link,
        .memory = memory,
        .charged_bytes = APPEND_BYTES + bytes,
        .submitted_ns = clock_steady_ns(),
    };
    append->stored.sender = &link->sender;
    append->stored.done = on_stored;
    link->waiting_bytes += append->charged_bytes;
    link->ingest->waiting_bytes += append->charged_bytes;
    store_append(link->ingest->store, &append->stored);
}

static void submit_frame(struct link *link, const struct up *up)
{
    struct store_append stored = {
        .frame = up->frame, .lost = up->frame_lost, .name = up->frame_name};
    if (up->is_frame_in_place) {
        submit(link, stored, g_steal_pointer(&link->message), link->message_room);
    } else {
        uint8_t *copy = g_memdup2(up->frame, up->frame_bytes);
        stored.frame = copy;
        submit(link, stored, copy, up->frame_bytes);
    }
}

static void owe_down(void *context)
{
    struct link *link = context;
    link->owes_down = true;
    http_want_write(link->conn);
}

static void note_host(const struct link *link, const struct store_host *host)
{
    store_note_host(link->ingest->store, host);
    census_note(link->ingest->census, host);
}

/* For a change that other servers should show at once. */
static void hurry(const struct link *link)
{
    census_hurry(link->ingest->census, link->sender.host);
}

static void greet(struct link *link, const Tailrace__Hello *hello)
{
    link->sender.host = g_strdup(hello->host != NULL ? hello->host : "");
    g_autofree char **labels = g_new0(char *, 2 * hello->n_labels + 1);
    for (size_t i = 0; i < hello->n_labels; i++) {
        const Tailrace__Label *label = hello->labels[i];
        labels[2 * i] = label->key != NULL ? label->key : "";
        labels[2 * i + 1] = label->value != NULL ? label->value : "";
    }
    struct store_host host = {.name = link->sender.host,
                              .version = hello->version,
                              .labels = labels,
                              .seen_ns = clock_wall_ns()};
    note_host(link, &host);
    list_link(link);
    link->peer = peer_open(link->ingest->control, &host, hello->takes_orders, owe_down, link);
    link->owes_welcome = true;
    http_want_write(link->conn);
}

static void read_clock(struct link *link, const Tailrace__ClockReading *reading)
{
    if (!link->clock.offset.is_known) {
        hurry(link);
    }
    if (clock_gauge_read(&link->clock, reading, clock_steady_ns())) {
        note_host(link, &(struct store_host){.name = link->sender.host,
                                             .seen_ns = clock_wall_ns(),
                                             .clock = link->clock.offset});
        lag_gauge_note_reading(&link->lag, reading->wall_ns, link->clock.offset,
                               link->waiting_bytes > 0);
        link->owes_offset = true;
        owe_down(link);
        peer_set_clock(link->peer, link->clock.offset);
    }
}

static void charge(struct link *link, size_t frame_bytes)
{
    const struct ingest *ingest = link->ingest;
    if (pace_charge(&link->pace, ingest->host_rate, ingest->batch->count, frame_bytes,
                    clock_steady_ns())) {
        log_warn("slowing the host %s to --host-rate, %" PRIu64 " events a second",
                 link->sender.host, ingest->host_rate);
    }
}

static void take_message(struct link *link)
{
    struct up up;
    struct up_fault fault;
    struct ingest *ingest = link->ingest;
    if (!up_parse(link->message, link->message_bytes, ingest->arena, ingest->batch, &up, &fault)) {
        fault.is_refusal = fault.is_refusal && link->sender.host != NULL;
        ingest->counts.invalid += link->sender.host != NULL;
        fail_link(link, &fault);
        return;
    }
    if ((up.hello == NULL) == (link->sender.host == NULL)) {
        fail_link_for(link, CLOSE_PROTOCOL,
                      up.hello == NULL ? "the first message must be a Hello"
                                       : "only the first message may be a Hello");
        return;
    }
    if (up.hello != NULL) {
        greet(link, up.hello);
    }
    if (up.clock != NULL) {
        read_clock(link, up.clock);
    }
    if (up.roster != NULL && rosters_set(ingest->rosters, link->sender.host, link, up.roster)) {
        hurry(link);
    }
    if (up.notices != NULL) {
        peer_take_notices(link->peer, up.notices);
    }
    if (up.has_skip) {
        char *cause = g_strdup(up.skip_cause);
        submit(link, (struct store_append){.name = up.skip_to, .cause = cause}, cause, 0);
    }
    if (up.frame != NULL) {
        peer_note_frame(link->peer);
        bool had_lag = link->lag.is_known;
        lag_gauge_note_frame(&link->lag, ingest->batch, clock_wall_ns(), link->clock.offset);
        if (link->lag.is_known != had_lag) {
            hurry(link);
        }
        charge(link, up.frame_bytes);
        submit_frame(link, &up);
    }
}

static void gather(struct link *link, const struct http_fragment *fragment)
{
    /* Its sender says how long it is, so a message is usually allocated once. */
    size_t more_bytes = link->wanted_bytes > 0 ? 0 : fragment->more_bytes;
    size_t needed = link->message_bytes + fragment->size + more_bytes + 1;
    if (needed > link->message_room) {
        link->message_room = MAX(needed, MIN(2 * link->message_room, UP_BYTES_MAX));
        link->message = g_realloc(link->message, link->message_room);
    }
    if (link->message_bytes % STALL_BYTES + fragment->size >= STALL_BYTES) {
        link->stalled_ticks = 0;
    }
    if (fragment->size > 0) {
        memcpy(link->message + link->message_bytes, fragment->data, fragment->size);
        link->message_bytes += fragment->size;
    }
}

static void on_received(void *state, const struct http_fragment *fragment)
{
    struct link *link = state;
    if (link->fault.close_code != 0) {
        return;
    }
    http_keep_alive(link->conn);
    if (!fragment->is_binary) {
        fail_link_for(link, CLOSE_NOT_BINARY, "the link takes binary messages, not text");
        return;
    }
    if (fragment->more_bytes > UP_BYTES_MAX ||
        link->message_bytes + fragment->size + fragment->more_bytes > UP_BYTES_MAX) {
        link->ingest->counts.invalid += link->sender.host != NULL;
        fail_link_for(link, CLOSE_TOO_LARGE, "the message is past the limit of 1MiB");
        return;
    }
    room_reserve(link, fragment);
    gather(link, fragment);
    if (fragment->is_last) {
        int64_t cpu_ns = clock_thread_cpu_ns();
        take_message(link);
        pace_note_work(&link->pace, clock_thread_cpu_ns() - cpu_ns, clock_steady_ns());
        room_end_message(link);
        room_pause_if_full(link);
    }
}

static void on_ponged(void *state)
{
    struct link *link = state;
    if (link->sender.host != NULL) {
        note_host(link,
                  &(struct store_host){.name = link->sender.host, .seen_ns = clock_wall_ns()});
    }
}

static void give_way_if_stalled(struct link *link)
{
    if (link->reserved_bytes > 0 && ++link->stalled_ticks >= STALL_TICKS &&
        room_is_wanted(link->ingest)) {
        fail_link_for(link, CLOSE_TRY_LATER,
                      "its message stalled while other links needed the room");
        room_end_message(link);
    }
}

static void on_tick(void *state)
{
    struct link *link = state;
    give_way_if_stalled(link);
    if (link->sender.host == NULL) {
        if (++link->ticks_without_hello == HELLO_TICKS) {
            fail_link_for(link, CLOSE_POLICY, "no Hello came within 10s");
        }
        return;
    }
    if (link->pause != NULL && link->acks->len < UNSENT_ACKS_MAX) {
        http_keep_alive(link->conn); /* It is the pause that keeps its pongs from being read. */
    }
    /* The collector's pings are stuck behind its frames, so it would hear nothing. */
    bool is_busy = link->message != NULL || link->pause != NULL || link->waiting_bytes > 0;
    if (is_busy || clock_gauge_is_due(&link->clock, clock_steady_ns())) {
        owe_down(link);
    }
    peer_tick(link->peer);
}

/* It takes no more, and closes once all that it has taken is acknowledged. */
static void on_stopping(void *state)
{
    struct link *link = state;
    if (link->fault.close_code == 0) {
        link->fault.close_code = CLOSE_GOING_AWAY;
        error_set(&link->fault.err, ERROR_BUSY, "it is stopping");
        http_want_write(link->conn);
    }
}

static void on_closed(void *state)
{
    struct link *link = state;
    link->conn = NULL;
    if (link->pause != NULL) {
        g_queue_delete_link(&link->ingest->paused, g_steal_pointer(&link->pause));
    }
    if (link->sender.host != NULL) {
        unlist_link(link);
        rosters_set(link->ingest->rosters, link->sender.host, link, NULL);
        g_clear_pointer(&link->peer, peer_close);
        hurry(link);
    }
    room_end_message(link);
    free_if_finished(link);
}

bool ingest_open(void *context, struct http_conn *conn, struct error *err G_GNUC_UNUSED)
{
    static const struct http_handler handler = {.closed = on_closed,
                                                .writable = on_writable,
                                                .received = on_received,
                                                .ponged = on_ponged,
                                                .stopping = on_stopping,
                                                .tick = on_tick,
                                                .tick_seconds = TICK_SECONDS};
    struct link *link = g_new0(struct link, 1);
    link->ingest = context;
    link->conn = conn;
    link->acks = g_array_new(FALSE, FALSE, sizeof(struct ack));
    http_attach(conn, &handler, link);
    return true;
}
