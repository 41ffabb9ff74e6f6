#include "clients/cli/commands/flush.h"

#include "clients/cli/cli.h"
#include "clients/cli/client/control.h"
#include "clients/cli/output/output.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/units.h"

#define QUIET_NS (3 * NS_PER_SECOND)
#define PAUSE_MIN_NS NS_PER_MS
#define PAUSE_MAX_NS (50 * NS_PER_MS)

struct flush {
    bool drained;
    int64_t mark;
    GString *stream; /* The start of the collector that drained. */
    uint64_t target; /* The frames to be acknowledged. */
    GString *obstacle;
};

/* Returns whether all is acknowledged. If not, it notes why. */
static bool take_progress(struct flush *flush, const Tailrace__Progress *progress)
{
    struct text stream = {(const char *)progress->stream.data, progress->stream.len};
    flush->mark = progress->flush_mark;
    if (flush->drained) {
        flush->drained = text_equal(stream, (struct text){flush->stream->str, flush->stream->len});
    } else if (progress->drained) {
        flush->drained = true;
        flush->target = progress->spooled;
        g_string_append_len(g_string_truncate(flush->stream, 0), stream.data, (gssize)stream.size);
    }
    if (flush->drained && progress->acknowledged >= flush->target) {
        return true;
    }
    if (flush->drained) {
        uint64_t frames = flush->target - progress->acknowledged;
        g_string_printf(flush->obstacle, "the server has yet to acknowledge %s frame%s",
                        output_format_count(frames).text, output_plural(frames));
    } else {
        g_string_assign(flush->obstacle, "programs still hold events");
    }
    if (progress->obstacle != NULL && *progress->obstacle != '\0') {
        g_string_append_printf(flush->obstacle, ": %s", progress->obstacle);
    }
    return false;
}

enum round {
    ROUND_DONE,
    ROUND_ANSWERED,
    ROUND_SILENT,
    ROUND_FAILED,
};

/* Asks only after an answer, so that a slow drain is not started again and again. */
static enum round take_round(struct flush *flush, struct control *control, enum round last,
                             struct error *err)
{
    Tailrace__Request request = TAILRACE__REQUEST__INIT;
    request.has_drain = true;
    request.drain = !flush->drained;
    request.has_flush_mark = true;
    request.flush_mark = flush->mark;
    if (last == ROUND_ANSWERED && !control_send(control, &request, err)) {
        return ROUND_FAILED;
    }
    const Tailrace__Reply *reply = control_receive(control, 5 * PAUSE_MAX_NS, err);
    if (reply == NULL) {
        g_string_assign(flush->obstacle, err->message);
        return err->code == ERROR_BUSY ? ROUND_SILENT : ROUND_FAILED;
    }
    if (reply->progress == NULL || (reply->error != NULL && !reply->retry)) {
        error_set(err, ERROR_IO, "the collector refused to flush: %s",
                  reply->error != NULL ? reply->error : "it gave no reason");
        return ROUND_FAILED;
    }
    return take_progress(flush, reply->progress) ? ROUND_DONE : ROUND_ANSWERED;
}

/* From `tell_ns` on, it says now and then what is in the way. */
static bool wait_for_acknowledgement(struct control *control, int64_t timeout_ns, int64_t tell_ns,
                                     struct error *err)
{
    g_autoptr(GString) stream = g_string_new(NULL);
    g_autoptr(GString) obstacle = g_string_new(NULL);
    struct flush flush = {.stream = stream, .obstacle = obstacle};
    int64_t start_ns = clock_steady_ns();
    enum round round = ROUND_ANSWERED;
    for (;;) {
        round = take_round(&flush, control, round, err);
        if (round == ROUND_DONE || round == ROUND_FAILED) {
            return round == ROUND_DONE;
        }
        int64_t waited_ns = clock_steady_ns() - start_ns;
        if (timeout_ns > 0 && waited_ns >= timeout_ns) {
            return error_set(err, ERROR_BUSY, "flush timed out after %s: %s",
                             units_format_duration(timeout_ns).text, obstacle->str);
        }
        if (waited_ns >= tell_ns) {
            output_note("still waiting: %s", obstacle->str);
            tell_ns *= 4;
        }
        g_usleep((gulong)(CLAMP(waited_ns / 4, PAUSE_MIN_NS, PAUSE_MAX_NS) / NS_PER_US));
    }
}

static bool flush_in(const char *run_dir, int64_t timeout_ns, int64_t tell_ns, struct error *err)
{
    struct control *control = control_open(run_dir, err);
    bool done = control != NULL && wait_for_acknowledgement(control, timeout_ns, tell_ns, err);
    control_close(control);
    return done;
}

bool flush_quietly(const char *run_dir, int64_t timeout_ns, struct error *err)
{
    return flush_in(run_dir, timeout_ns, INT64_MAX, err);
}

static int run_flush(const struct options *options)
{
    struct error err;
    bool done = flush_in(options_text(options, FLAG_RUN_DIR), options_number(options, FLAG_TIMEOUT),
                         QUIET_NS, &err);
    return done ? CLI_DONE : cli_fail(options, &err);
}

const struct option_command flush_command = {
    .name = "flush",
    .summary = "Wait until the server has all that this host has recorded so far",
    .details = "It prints nothing when it succeeds, and says what is in the way when it waits\n"
               "long or gives up. Giving up loses nothing: the collector goes on sending.\n",
    .examples = "./my-job && tailrace flush && tailrace query service=my-job\n"
                "tailrace flush --timeout 5s\n",
    .options = (const int[]){FLAG_TIMEOUT, FLAG_RUN_DIR, FLAG_CONFIG, FLAG_END},
    .run = run_flush,
};
