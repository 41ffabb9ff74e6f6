#include "server/push/push.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/units.h"
#include "common/formats/gunzip.h"
#include "server/push/framer.h"

#include <inttypes.h>

#define LOG_EVERY_NS (60 * NS_PER_SECOND)

enum {
    BODY_BYTES_MAX = 64 << 20,
    PUSH_BYTES = 16 << 10, /* What one is taken to hold besides its body. */
    WORKERS_MIN = 2,
    WORKERS_MAX = 8,
};

static const char *const protocol_names[PUSH_PROTOCOLS] = {"otlp_traces", "otlp_logs",
                                                           "otlp_metrics", "pyroscope"};

struct push {
    struct pushes *pushes;
    const struct push_kind *kind;
    void *request;
    struct push_client *client;
    struct http_conn *conn; /* NULL once the client has left. */
    atomic_bool is_abandoned;
    GString *body;
    size_t held_bytes;
    bool is_submitted;

    struct framer framer;
    bool is_read;
    struct error err;

    struct store_sender sender;
    struct push_append *appends;
    size_t done_count; /* The store thread's. */
    struct task stored;
};

struct push_append {
    struct store_append append;
    struct push *push;
};

/* A worker's time for one push. Which one is decided only as it begins. */
struct turn {
    struct job job;
    struct push_clients *clients;
    struct push *push;
};

/* Endings. */

static void free_push(struct push *push)
{
    push_client_hold(push->client, push->held_bytes, 0);
    push_client_leave(push->client);
    push->kind->release(push->request);
    if (push->is_submitted) {
        sentry_free(push->framer.sentry);
        g_byte_array_unref(push->framer.frames);
    }
    intake_clear(&push->framer.intake);
    g_string_free(push->body, TRUE);
    g_free(push->appends);
    g_free(push);
}

/* Most exporters say nothing of an answer unless they are being debugged. */
static void log_rarely(const struct push *push, const char *what, const char *message)
{
    struct push_counts *counts = &push->pushes->counts[push->kind->protocol];
    int64_t now_ns = clock_steady_ns();
    if (counts->logged_ns == 0 || now_ns - counts->logged_ns >= LOG_EVERY_NS) {
        counts->logged_ns = now_ns;
        log_warn("%s a push of %s from %s: %s", what, protocol_names[push->kind->protocol],
                 http_peer(push->conn), message);
    }
}

static void refuse(struct push *push, enum http_refusal status, const char *message)
{
    struct push_counts *counts = &push->pushes->counts[push->kind->protocol];
    if (push->conn != NULL) {
        counts->deferred += status == HTTP_UNAVAILABLE;
        counts->refused += status != HTTP_UNAVAILABLE;
        log_rarely(push, "refused", message);
        g_autofree char *valid = g_utf8_make_valid(message, -1);
        push->kind->refuse(push->request, push->conn, status, valid);
    }
    free_push(push);
}

/* For g_free(); or NULL. */
static char *write_remarks(const struct intake *intake)
{
    g_autoptr(GPtrArray) remarks = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < intake->skips.cause_count; i++) {
        const struct skip *skip = &intake->skips.causes[i];
        g_autofree char *place = intake_place_of(intake, skip);
        g_ptr_array_add(remarks, g_strdup_printf("skipped %s: %" PRIu64 ", from %s on", skip->cause,
                                                 skip->count, place));
    }
    intake_add_warnings(intake, remarks);
    g_ptr_array_add(remarks, NULL);
    return remarks->len > 1 ? g_strjoinv("; ", (char **)remarks->pdata) : NULL;
}

static void on_stored(void *context)
{
    struct push *push = context;
    if (push->sender.failure.code != ERROR_NONE) {
        /* Clients send again only after a 503. */
        refuse(push, HTTP_UNAVAILABLE, "the server cannot write to its disk; send it again");
        return;
    }
    if (!sentry_fire(push->framer.sentry, &push->stored)) {
        return;
    }
    const struct intake *intake = &push->framer.intake;
    struct push_counts *counts = &push->pushes->counts[push->kind->protocol];
    counts->stored++;
    counts->skipped_records += intake->skips.total;
    g_autofree char *remarks = write_remarks(intake);
    if (push->conn != NULL) {
        if (remarks != NULL) {
            log_rarely(push, "took only part of", remarks);
        }
        push->kind->accept(push->request, push->conn, intake->skips.total, remarks);
    }
    free_push(push);
}

/* Storing. */

/* On the store's thread. */
static void on_appended(struct store_append *append)
{
    struct push *push = ((struct push_append *)append)->push;
    if (++push->done_count == push->framer.frame_count) {
        mailbox_post(push->pushes->mailbox, &push->stored);
    }
}

static void hold(struct push *push, size_t bytes)
{
    push_client_hold(push->client, push->held_bytes, PUSH_BYTES + bytes);
    push->held_bytes = PUSH_BYTES + bytes;
}

static void append_frames(struct push *push)
{
    push->appends = g_new(struct push_append, push->framer.frame_count);
    push->stored = (struct task){.run = on_stored, .context = push};
    const uint8_t *frame = push->framer.frames->data;
    for (size_t i = 0; i < push->framer.frame_count; i++) {
        struct frame_header header;
        memcpy(&header, frame, sizeof header);
        push->appends[i] =
            (struct push_append){{&push->sender, .frame = frame, .done = on_appended}, push};
        store_append(push->pushes->store, &push->appends[i].append);
        frame += header.length;
    }
}

static void on_read(void *context)
{
    struct push *push = ((struct turn *)context)->push;
    g_free(context);
    hold(push, push->framer.frames->len);
    /* A client that has left will send it again, and the store may be closed. */
    if (!push->is_read || push->conn == NULL) {
        refuse(push, push->err.code == ERROR_LIMIT ? HTTP_TOO_LARGE : HTTP_BAD_REQUEST,
               push->err.message);
    } else if (push->framer.frame_count == 0) {
        on_stored(push);
    } else {
        append_frames(push);
    }
}

/* On a worker. */
static void read_body(void *context, struct bench *bench)
{
    struct turn *turn = context;
    struct push *push = push_clients_take_turn(turn->clients);
    turn->push = push;
    struct framer *framer = &push->framer;
    framer->builder = bench->builder;
    uint64_t mended = batch_builder_mended(bench->builder);
    struct event_sink sink = {framer_add, framer, &framer->intake.skips};
    struct text body = {push->body->str, push->body->len};
    g_autoptr(GString) unpacked = g_string_new(NULL);
    push->is_read = !push->is_abandoned &&
                    gunzip_all(&body, "the body", BODY_BYTES_MAX, unpacked, &push->err) &&
                    push->kind->read(push->request, body, clock_wall_ns(), &sink, &push->err) &&
                    framer_finish(framer, &push->err);
    framer->intake.has_mended = batch_builder_mended(bench->builder) > mended;
    batch_builder_clear(bench->builder);
    g_string_free(push->body, TRUE);
    push->body = g_string_new(NULL);
}

/* Receiving. */

static void submit(struct push *push)
{
    struct pushes *pushes = push->pushes;
    push->is_submitted = true;
    push->framer = (struct framer){
        .sentry = sentry_new(pushes->control),
        .intake.is_abandoned = &push->is_abandoned,
        /* As for an import: more would push all else out of the store. */
        .bytes_max = MIN(BODY_BYTES_MAX, store_health(pushes->store).limits.keep_bytes / 3 * 2),
        .frames = g_byte_array_new(),
    };
    push_client_wait(push->client, push);
    struct turn *turn = g_new(struct turn, 1);
    *turn =
        (struct turn){{read_body, {.run = on_read, .context = turn}}, .clients = &pushes->clients};
    workers_submit(pushes->workers, &turn->job);
}

static void on_received(void *state, const struct http_fragment *fragment)
{
    struct push *push = state;
    size_t bytes = push->body->len + fragment->size;
    if (bytes > BODY_BYTES_MAX || fragment->more_bytes > BODY_BYTES_MAX - bytes) {
        g_autofree char *message =
            g_strdup_printf("the body is past the limit of %s; send smaller ones",
                            units_format_size(BODY_BYTES_MAX).text);
        refuse(push, HTTP_TOO_LARGE, message);
        return;
    }
    hold(push, bytes);
    struct error err;
    if (!push_client_check_room(push->client, &err)) {
        refuse(push, HTTP_UNAVAILABLE, err.message);
        return;
    }
    if (fragment->size > 0) {
        g_string_append_len(push->body, (const char *)fragment->data, (gssize)fragment->size);
    }
    if (fragment->is_last) {
        submit(push);
    }
}

static void on_closed(void *state)
{
    struct push *push = state;
    push->conn = NULL;
    push->is_abandoned = true;
    if (!push->is_submitted) {
        free_push(push);
    }
}

static bool has_type(const char *header, const char *type)
{
    return header != NULL && strcspn(header, "; ") == strlen(type) &&
           g_ascii_strncasecmp(header, type, strlen(type)) == 0;
}

enum push_encoding push_encoding_of(const struct http_conn *conn)
{
    const char *header = http_content_type(conn);
    if (has_type(header, "application/x-protobuf") || has_type(header, "application/protobuf") ||
        has_type(header, "application/proto")) {
        return PUSH_PROTOBUF;
    }
    return has_type(header, HTTP_JSON) ? PUSH_JSON : PUSH_OTHER;
}

void push_refuse_in_json(struct http_conn *conn, enum http_refusal status, const char *code,
                         const char *message)
{
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_raw(json, "code", text_of(code));
    json_string(json, "message", message);
    json_open_object(json, "error");
    json_string(json, "code",
                status == HTTP_UNAVAILABLE        ? "busy"
                : status == HTTP_TOO_LARGE        ? "limit"
                : status == HTTP_UNSUPPORTED_TYPE ? "unsupported"
                                                  : "invalid");
    json_string(json, "message", message);
    json_close_object(json);
    json_close_object(json);
    json_free(json);
    http_reply_status(conn, status, HTTP_JSON, g_string_append_c(body, '\n'));
}

void push_open(struct pushes *pushes, const struct push_kind *kind, void *request,
               struct http_conn *conn, const char *unsupported)
{
    static const struct http_handler handler = {.closed = on_closed, .received = on_received};
    struct push *push = g_new(struct push, 1);
    struct push_client *client = push_clients_join(&pushes->clients, http_peer(conn));
    *push = (struct push){pushes, kind, request, client, conn, .body = g_string_new(NULL)};
    const char *packing = http_content_encoding(conn);
    if (unsupported != NULL) {
        refuse(push, HTTP_UNSUPPORTED_TYPE, unsupported);
    } else if (packing != NULL && !has_type(packing, "gzip") && !has_type(packing, "identity")) {
        refuse(push, HTTP_UNSUPPORTED_TYPE, "Content-Encoding must be gzip, or none");
    } else {
        http_attach(conn, &handler, push);
    }
}

bool pushes_start(struct pushes *pushes, struct error *err)
{
    push_clients_init(&pushes->clients);
    struct workers_options options = {
        "push", CLAMP(g_get_num_processors(), WORKERS_MIN, WORKERS_MAX), .gives_way = true};
    pushes->workers = workers_start(options, pushes->store, pushes->mailbox, err);
    return pushes->workers != NULL;
}

void pushes_write_metrics(const struct pushes *pushes, GString *out)
{
    const char *ended = "tailrace_pushes_total";
    const char *skipped = "tailrace_push_skipped_records_total";
    metrics_declare(out, METRIC_COUNTER, ended, "Requests of OTLP and Pyroscope clients.");
    for (size_t i = 0; i < PUSH_PROTOCOLS; i++) {
        const struct push_counts *counts = &pushes->counts[i];
        const char *name = protocol_names[i];
        metrics_sample(out, ended, METRICS_LABELS("protocol", name, "result", "ok"),
                       (double)counts->stored);
        metrics_sample(out, ended, METRICS_LABELS("protocol", name, "result", "refused"),
                       (double)counts->refused);
        metrics_sample(out, ended, METRICS_LABELS("protocol", name, "result", "deferred"),
                       (double)counts->deferred);
    }
    metrics_declare(out, METRIC_COUNTER, skipped, "Records of stored pushes that made no event.");
    for (size_t i = 0; i < PUSH_PROTOCOLS; i++) {
        metrics_sample(out, skipped, METRICS_LABELS("protocol", protocol_names[i]),
                       (double)pushes->counts[i].skipped_records);
    }
}
