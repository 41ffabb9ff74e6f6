#include "clients/cli/cli.h"

#include "clients/cli/client/api.h"
#include "clients/cli/client/printer.h"
#include "clients/cli/client/selection.h"
#include "clients/cli/client/sse.h"
#include "common/base/clock.h"

#include <poll.h>
#include <unistd.h>

/* The server speaks at once, and then at least every 10 seconds. */
#define FIRST_MESSAGE_NS (10 * NS_PER_SECOND)
#define SILENCE_NS (35 * NS_PER_SECOND)
#define RETRY_MIN_NS (100 * NS_PER_MS)
#define RETRY_MAX_NS (2 * NS_PER_SECOND)

enum {
    STEP_MS = 100
};

struct tail {
    const struct options *options;
    const char *filter;
    struct api *api;
    struct sse *sse;
    struct answer *answer;
    struct printer *printer;
    int64_t start_ns;
    GString *cursor;    /* Just past what has been printed; empty until the first message. */
    bool is_subscribed; /* This connection has brought a message. */
    bool is_lost;       /* The user has been told that the last one broke. */
    bool has_no_reader;
};

static bool is_time_up(const struct tail *tail)
{
    /* Not before the first message, so that a server that never answers is a failure. */
    return options_text(tail->options, FLAG_FOR) != NULL && tail->cursor->len > 0 &&
           clock_steady_ns() - tail->start_ns >= options_number(tail->options, FLAG_FOR);
}

static bool should_stop(const struct tail *tail)
{
    return tail->has_no_reader || output_is_interrupted() || is_time_up(tail) ||
           output_is_closed(STDOUT_FILENO);
}

static void subscribe(struct tail *tail)
{
    g_autoptr(GString) target = g_string_new("/api/v1/subscribe");
    api_add_parameter(target, "q", tail->filter);
    if (tail->cursor->len > 0) {
        api_add_parameter(target, "cursor", tail->cursor->str);
    } else {
        api_add_parameter(target, "cursor", options_text(tail->options, FLAG_CURSOR));
        selection_add_range(target, tail->options);
    }
    sse_reset(tail->sse);
    tail->is_subscribed = false;
    api_start(tail->api, target->str, sse_input(tail->sse));
}

static bool refuse_stranger(const struct tail *tail, struct error *err)
{
    return error_set(err, ERROR_IO, "%s sent no subscription; does --url name a Tailrace server?",
                     api_url(tail->api));
}

static bool print_message(struct tail *tail, struct text json, struct error *err)
{
    if (!answer_parse(tail->answer, json) || tail->answer->cursor->len == 0) {
        return refuse_stranger(tail, err);
    }
    if (tail->is_lost) {
        output_note("connected again");
    } else if (tail->cursor->len == 0 && tail->answer->events->len == 0 && output_is_terminal()) {
        output_note("following %s; Ctrl-C stops", api_url(tail->api));
    }
    tail->is_lost = false;
    tail->is_subscribed = true;
    if (tail->answer->gap) {
        output_note("there is a gap here: the server no longer has some of the events");
    }
    enum output_result result = printer_print(tail->printer, tail->answer, err);
    if (result == OUTPUT_WRITTEN) {
        g_string_assign(tail->cursor, tail->answer->cursor->str);
    }
    tail->has_no_reader = result == OUTPUT_CLOSED;
    return result != OUTPUT_FAILED;
}

/* A message counts only when it is whole, so one that is cut off comes again after the cursor. */
static bool print_messages(struct tail *tail, struct error *err)
{
    struct text json;
    while (!tail->has_no_reader && sse_next(tail->sse, &json)) {
        if (!print_message(tail, json, err)) {
            return false;
        }
    }
    return true;
}

/* Follows one connection, and succeeds only when it is time to stop. */
static bool follow(struct tail *tail, struct error *err)
{
    subscribe(tail);
    int64_t heard_ns = clock_steady_ns();
    while (!should_stop(tail)) {
        size_t bytes_before = sse_input(tail->sse)->len;
        enum api_state state = api_step(tail->api, STEP_MS, err);
        bool has_news = sse_input(tail->sse)->len > bytes_before;
        if (!print_messages(tail, err) || state == API_FAILED) {
            return false;
        }
        if (state == API_FINISHED && tail->cursor->len == 0) {
            return refuse_stranger(tail, err);
        }
        if (state == API_FINISHED) {
            return error_set(err, ERROR_BUSY, "%s ended the subscription", api_url(tail->api));
        }
        heard_ns = has_news ? clock_steady_ns() : heard_ns;
        if (clock_steady_ns() - heard_ns > (tail->is_subscribed ? SILENCE_NS : FIRST_MESSAGE_NS)) {
            return error_set(err, ERROR_BUSY, "%s does not answer", api_url(tail->api));
        }
    }
    return true;
}

static void pause_for(const struct tail *tail, int64_t pause_ns)
{
    /* Jittered, so that the readers of a restarted server do not all return at once. */
    int64_t end_ns =
        clock_steady_ns() + (int64_t)(g_random_double_range(0.5, 1) * (double)pause_ns);
    while (clock_steady_ns() < end_ns && !should_stop(tail)) {
        (void)poll(NULL, 0, STEP_MS);
    }
}

static bool keep_following(struct tail *tail, struct error *err)
{
    int64_t retry_ns = RETRY_MIN_NS;
    while (!follow(tail, err)) {
        if (err->code != ERROR_BUSY || tail->cursor->len == 0) {
            return false;
        }
        if (!tail->is_lost) {
            output_note("reconnecting: %s", err->message);
            tail->is_lost = true;
        }
        retry_ns = tail->is_subscribed ? RETRY_MIN_NS : MIN(2 * retry_ns, RETRY_MAX_NS);
        pause_for(tail, retry_ns);
    }
    return true;
}

static int conclude(const struct tail *tail, bool done, struct error *err)
{
    bool has_begun = tail->cursor->len > 0;
    int status = done ? CLI_DONE : cli_fail(tail->options, err);
    if (has_begun &&
        (done ? output_is_interrupted() || is_time_up(tail) : api_lacks_access(tail->api))) {
        output_note("to go on from here, add --cursor %s", tail->cursor->str);
    }
    /* What the server refuses after a restart is not the user's mistake. */
    return has_begun && !done ? CLI_FAILED : status;
}

static bool check_flags(const struct options *options, struct error *err)
{
    const char *cursor = options_text(options, FLAG_CURSOR);
    if (cursor != NULL && options_text(options, FLAG_FROM) != NULL) {
        return error_set(err, ERROR_INVALID, "give --from or --cursor, not both");
    }
    return cursor == NULL || *cursor != '\0' || error_set(err, ERROR_INVALID, "--cursor is empty");
}

static int run_tail(const struct options *options)
{
    g_autofree char *filter = selection_filter(options);
    if (filter == NULL) {
        return CLI_WRONG_USAGE;
    }
    output_catch_interrupts();
    struct error err;
    g_autoptr(GString) cursor = g_string_new(NULL);
    struct tail tail = {
        .options = options,
        .filter = filter,
        .api = api_new(options, &err),
        .sse = sse_new(),
        .answer = answer_new(),
        .printer = printer_new(options_number(options, FLAG_JSON)),
        .start_ns = clock_steady_ns(),
        .cursor = cursor,
    };
    bool done = tail.api != NULL && check_flags(options, &err) && keep_following(&tail, &err);
    int status = conclude(&tail, done, &err);
    api_free(tail.api);
    sse_free(tail.sse);
    answer_free(tail.answer);
    printer_free(tail.printer);
    return status;
}

const struct option_command tail_command = {
    .name = "tail",
    .summary = "Print events as they arrive",
    .arguments = "[FILTER...]",
    .arguments_max = SIZE_MAX,
    .details = "It starts from now, unless --from or --cursor says otherwise. After a lost\n"
               "connection it goes on where it was, so each event is printed once. The filter\n"
               "is that of 'tailrace query'.\n",
    .examples = "tailrace tail\n"
                "tailrace tail 'service=shop dur>5ms' --from 10m\n"
                "tailrace tail kind=loss --json --for 1h\n",
    .options = (const int[]){FLAG_FROM, FLAG_CURSOR, FLAG_FOR, FLAG_JSON, CLIENT_FLAGS, FLAG_CONFIG,
                             FLAG_END},
    .run = run_tail,
};
