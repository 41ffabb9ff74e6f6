#include "clients/cli/cli.h"

#include "clients/cli/client/control.h"
#include "clients/cli/commands/lines.h"
#include "clients/cli/output/output.h"
#include "common/base/clock.h"
#include "common/formats/ndjson.h"
#include "proto/batch_builder.h"
#include "proto/labels.h"

#include <inttypes.h>
#include <unistd.h>

/* How long an event waits for others to share its request. */
#define LINGER_NS (20 * NS_PER_MS)
#define GREETING_WAIT_NS (5 * NS_PER_SECOND)
#define ANSWER_WAIT_NS (30 * NS_PER_SECOND)
#define RETRY_FOR_NS (30 * NS_PER_SECOND)

enum {
    REQUEST_BYTES_MAX = BATCH_EVENT_BYTES_MAX,
    RETRY_PAUSE_US = 20000,
};

struct emit {
    struct control *control;
    struct lines *lines;
    struct ndjson *reader;
    struct batch_builder *builder;

    struct text service;
    GArray *labels;
    guint own_labels;

    uint64_t line;
    uint64_t events;
    uint64_t bad_lines;
    uint64_t first_line; /* Of the events in the builder. */
    uint64_t last_line;
    int64_t send_by_ns;
};

static bool parse_labels(struct emit *emit, const char *list, struct error *err)
{
    if (!labels_parse(list, emit->labels, err)) {
        return error_prefix(err, "--labels");
    }
    emit->own_labels = emit->labels->len;
    return true;
}

static bool fill_in(struct emit *emit, struct event *event, struct error *err)
{
    struct event_process *process = &event->process;
    if (process->service.size == 0) {
        process->service = emit->service;
    }
    if (emit->own_labels > 0) {
        /* The event's own come later, so they count. */
        g_array_set_size(emit->labels, emit->own_labels);
        g_array_append_vals(emit->labels, process->labels, (guint)process->label_count);
        process->labels = &g_array_index(emit->labels, struct event_label, 0);
        process->label_count = emit->labels->len;
    }
    return batch_event_bytes(event) <= BATCH_EVENT_BYTES_MAX ||
           error_set(err, ERROR_LIMIT, "with --service and --labels, the event is past %dKiB",
                     BATCH_EVENT_BYTES_MAX >> 10);
}

static uint64_t random_id(void)
{
    return (uint64_t)g_random_int() << 32 | g_random_int() | 1;
}

static const Tailrace__Reply *deliver(struct emit *emit, const Tailrace__Request *request,
                                      struct error *err)
{
    int64_t start_ns = clock_steady_ns();
    for (;;) {
        const Tailrace__Reply *reply = control_call(emit->control, request, ANSWER_WAIT_NS, err);
        if (reply == NULL || reply->error == NULL || !reply->retry ||
            clock_steady_ns() - start_ns > RETRY_FOR_NS) {
            return reply;
        }
        g_usleep(RETRY_PAUSE_US);
    }
}

static bool send_pending(struct emit *emit, struct error *err)
{
    if (batch_builder_count(emit->builder) == 0) {
        return true;
    }
    g_autoptr(GByteArray) batch = g_byte_array_new();
    (void)batch_builder_finish(emit->builder, batch);
    Tailrace__Emit body = TAILRACE__EMIT__INIT;
    body.has_id = true;
    body.id = random_id();
    body.has_batch = true;
    body.batch = (ProtobufCBinaryData){batch->len, batch->data};
    Tailrace__Request request = TAILRACE__REQUEST__INIT;
    request.emit = &body;

    const Tailrace__Reply *reply = deliver(emit, &request, err);
    if (reply == NULL) {
        return error_prefix(err,
                            "lines %" PRIu64 " to %" PRIu64
                            " may not have arrived, and nothing after them was sent",
                            emit->first_line, emit->last_line);
    }
    return reply->error == NULL ||
           error_set(err, ERROR_BUSY, "nothing was sent from line %" PRIu64 " on: %s",
                     emit->first_line, reply->error);
}

static bool has_room(const struct batch_builder *builder, const struct event *event)
{
    /* The event may bring columns that every earlier row then gets too. */
    size_t columns_bytes = batch_builder_count(builder) * sizeof(uint64_t) * BATCH_COLUMNS;
    return batch_builder_bytes(builder) + batch_event_bytes(event) + columns_bytes <=
           REQUEST_BYTES_MAX;
}

static void skip_line(struct emit *emit, const char *cause)
{
    output_note("line %" PRIu64 ": %s", emit->line, cause);
    emit->bad_lines++;
}

/* A bad line is no failure: it is reported and skipped. */
static bool take_line(struct emit *emit, struct text line, struct error *err)
{
    struct event event;
    struct error flaw;
    enum ndjson_result result =
        ndjson_read_line(emit->reader, line, clock_wall_ns(), &event, &flaw);
    if (result == NDJSON_BLANK) {
        return true;
    }
    if (result == NDJSON_BAD || !fill_in(emit, &event, &flaw)) {
        skip_line(emit, flaw.message);
        return true;
    }
    if (!has_room(emit->builder, &event) && !send_pending(emit, err)) {
        return false;
    }
    if (batch_builder_count(emit->builder) == 0) {
        emit->first_line = emit->line;
        emit->send_by_ns = clock_steady_ns() + LINGER_NS;
    }
    emit->last_line = emit->line;
    emit->events++;
    batch_builder_add(emit->builder, &event);
    return true;
}

/* -1 if no event is waiting. */
static int linger_ms(const struct emit *emit)
{
    if (batch_builder_count(emit->builder) == 0) {
        return -1;
    }
    return (int)(MAX(emit->send_by_ns - clock_steady_ns(), 0) / NS_PER_MS);
}

static bool pump(struct emit *emit, struct error *err)
{
    for (;;) {
        int wait_ms = linger_ms(emit);
        if (wait_ms == 0 && !send_pending(emit, err)) {
            return false;
        }
        if (wait_ms < 0) {
            control_hang_up(emit->control);
        }
        struct text line;
        switch (lines_next(emit->lines, wait_ms, &line)) {
        case LINES_LINE:
            emit->line++;
            if (!take_line(emit, line, err)) {
                return false;
            }
            break;
        case LINES_TOO_LONG:
            emit->line++;
            skip_line(emit, "it is longer than 1MiB");
            break;
        case LINES_PAUSE:
            break;
        case LINES_END:
            return send_pending(emit, err);
        case LINES_FAILED:
            error_from_errno(err, "cannot read line %" PRIu64 " of standard input", emit->line + 1);
            (void)send_pending(emit, err);
            return false;
        }
    }
}

_Static_assert(NDJSON_LINE_BYTES_MAX == 1 << 20, "messages and help say 1MiB");

/* Asks for nothing, so that a missing collector is noticed before any input is taken. */
static bool greet(struct emit *emit, const char *run_dir, struct error *err)
{
    Tailrace__Request request = TAILRACE__REQUEST__INIT;
    request.has_drain = true;
    emit->control = control_open(run_dir, err);
    if (emit->control == NULL || !control_call(emit->control, &request, GREETING_WAIT_NS, err)) {
        return false;
    }
    if (isatty(STDIN_FILENO)) {
        output_note("type one JSON event a line, such as {\"name\":\"hello\"}; Ctrl-D ends");
    }
    return true;
}

static int run_emit(const struct options *options)
{
    struct emit emit = {
        .lines = lines_new(STDIN_FILENO, NDJSON_LINE_BYTES_MAX),
        .reader = ndjson_new(),
        .builder = batch_builder_new(),
        .service = text_of(options_text(options, FLAG_SERVICE)),
        .labels = g_array_new(false, false, sizeof(struct event_label)),
    };
    struct error err;
    int status = CLI_DONE;
    if (!parse_labels(&emit, options_text(options, FLAG_LABELS), &err) ||
        !greet(&emit, options_text(options, FLAG_RUN_DIR), &err) || !pump(&emit, &err)) {
        status = cli_fail(options, &err);
    } else if (emit.bad_lines > 0) {
        output_note("sent %s event%s and skipped %s bad line%s",
                    output_format_count(emit.events).text, output_plural(emit.events),
                    output_format_count(emit.bad_lines).text, output_plural(emit.bad_lines));
        status = CLI_FAILED;
    }
    control_close(emit.control);
    lines_free(emit.lines);
    ndjson_free(emit.reader);
    batch_builder_free(emit.builder);
    g_array_unref(emit.labels);
    return status;
}

const struct option_command emit_command = {
    .name = "emit",
    .summary = "Send events from standard input to this host's collector",
    .details = "Each line is one JSON event of up to 1MiB, and is sent as it comes. An event\n"
               "without a time gets the present one. A bad line is reported and skipped, and\n"
               "makes the exit status 1.\n",
    .examples = "echo '{\"name\":\"deploy\",\"attrs\":{\"version\":\"1.4\"}}' | tailrace emit\n"
                "tail -f events.ndjson | tailrace emit --service batch\n",
    .options = (const int[]){FLAG_SERVICE, FLAG_LABELS, FLAG_RUN_DIR, FLAG_CONFIG, FLAG_END},
    .run = run_emit,
};
