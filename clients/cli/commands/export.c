#include "clients/cli/commands/export.h"

#include "clients/cli/cli.h"
#include "clients/cli/client/selection.h"
#include "clients/cli/output/destination.h"
#include "clients/cli/output/output.h"
#include "clients/cli/output/progress.h"
#include "common/base/clock.h"
#include "common/base/timestamp.h"
#include "common/base/units.h"
#include "common/formats/file_format.h"

#include <unistd.h>

struct download {
    const struct export_request *request;
    const struct file_format *format; /* NULL for a profile. */
    struct api *api;
    struct destination destination;
    bool is_terminal;
    struct progress progress;
    GString *body; /* What has come and is not yet written. */

    bool has_headers;
    uint64_t lost;
    uint64_t events_most; /* A profile has exactly so many samples. */
    uint64_t bytes;
    uint64_t lines;
    bool is_in_quotes;
};

static void note_warnings(const char *list, struct export_outcome *outcome)
{
    g_auto(GStrv) warnings = g_strsplit(list != NULL ? list : "", ",", -1);
    for (char **escaped = warnings; *escaped != NULL; escaped++) {
        g_autofree char *warning = g_uri_unescape_string(*escaped, NULL);
        const char *sentence = warning != NULL ? warning : *escaped;
        if (outcome != NULL) {
            g_ptr_array_add(outcome->warnings, g_strdup(sentence));
        } else {
            output_note("warning: %s", sentence);
        }
    }
}

static bool read_count(const struct api *api, const char *header, uint64_t *count)
{
    const char *digits = api_header(api, header);
    return digits != NULL && g_ascii_string_to_unsigned(digits, 10, 0, UINT64_MAX, count, NULL);
}

static bool read_headers(struct download *download, struct error *err)
{
    const struct export_request *request = download->request;
    if (!read_count(download->api, request->is_profile ? "Tailrace-Own-Lost" : "Tailrace-Lost",
                    &download->lost) ||
        !read_count(download->api,
                    request->is_profile ? "Tailrace-Samples" : "Tailrace-Events-Most",
                    &download->events_most)) {
        return error_set(err, ERROR_IO, "%s sent no export; does --url name a Tailrace server?",
                         api_url(download->api));
    }
    download->has_headers = true;
    progress_clear(&download->progress);
    note_warnings(api_header(download->api, "Tailrace-Warnings"), request->outcome);
    if (request->outcome == NULL) {
        output_note_losses(download->lost);
    }
    return true;
}

static bool has_odd_quotes(const char *from, const char *to)
{
    uint8_t quotes = 0;
    for (; from < to; from++) {
        quotes += *from == '"';
    }
    return quotes % 2 == 1;
}

static void count_lines(struct download *download, struct text piece)
{
    const char *end = piece.data + piece.size;
    for (const char *at = piece.data; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *next = newline != NULL ? newline + 1 : end;
        if (download->format->quotes_newlines) {
            download->is_in_quotes ^= has_odd_quotes(at, next);
        }
        download->lines += newline != NULL && !download->is_in_quotes;
        at = next;
    }
}

static uint64_t events_of(const struct download *download)
{
    if (download->format == NULL) {
        return download->events_most;
    }
    return download->lines - MIN(download->lines, download->format->other_lines);
}

/* Takes whole lines, since a piece may end inside a character. Returns their size. */
static size_t make_printable(const GString *body, GString *out)
{
    const char *at = body->str;
    for (const char *end; (end = memchr(at, '\n', (size_t)(body->str + body->len - at))) != NULL;
         at = end + 1) {
        bool has_return = end > at && end[-1] == '\r';
        text_append_printable(out, (struct text){at, (size_t)(end - at) - has_return});
        g_string_append_c(out, '\n');
    }
    return (size_t)(at - body->str);
}

static enum output_result write_body(struct download *download, struct error *err)
{
    const struct destination *destination = &download->destination;
    g_autoptr(GString) printable = g_string_new(NULL);
    struct text taken = {download->body->str, download->body->len};
    struct text written = taken;
    if (download->is_terminal) {
        taken.size = make_printable(download->body, printable);
        written = (struct text){printable->str, printable->len};
    }
    if (download->format != NULL) {
        count_lines(download, taken);
    }
    download->bytes += taken.size;
    enum output_result result = output_write_to(destination->fd, destination->name, written, err);
    g_string_erase(download->body, 0, (gssize)taken.size);
    return result;
}

static void show_progress(struct download *download)
{
    uint64_t events = events_of(download);
    if (!download->has_headers) {
        progress_show(&download->progress, clock_steady_ns(), 0, 0, "waiting for the server");
    } else if (!download->is_terminal) {
        progress_show(&download->progress, clock_steady_ns(), events, download->events_most,
                      "%s events, %s", output_format_count(events).text,
                      units_format_size(download->bytes).text);
    }
}

static enum output_result receive(struct download *download, struct error *err)
{
    enum api_state state = API_RUNNING;
    while (state == API_RUNNING) {
        if (download->request->outcome == NULL) {
            show_progress(download);
        }
        state = api_step(download->api, PROGRESS_EVERY_MS, err);
        if (output_is_interrupted()) {
            return OUTPUT_CLOSED;
        }
        if (download->body->len == 0 && state == API_RUNNING) {
            if (output_is_closed(download->destination.fd)) {
                return OUTPUT_CLOSED;
            }
            continue;
        }
        if (state == API_FAILED) {
            if (api_header(download->api, "Tailrace-Lost") != NULL) {
                error_prefix(err,
                             "the export was cut short, perhaps for a reason in the server's log");
            }
            return OUTPUT_FAILED;
        }
        if (!download->has_headers && !read_headers(download, err)) {
            return OUTPUT_FAILED;
        }
        enum output_result result = write_body(download, err);
        if (result != OUTPUT_WRITTEN) {
            return result;
        }
    }
    return OUTPUT_WRITTEN;
}

static void tell_outcome(const struct download *download)
{
    const struct export_request *request = download->request;
    uint64_t count = events_of(download);
    if (request->outcome != NULL) {
        request->outcome->count = count;
        request->outcome->bytes = download->bytes;
        request->outcome->lost = download->lost;
    } else if (count == 0 && !request->is_profile) {
        output_note("no events match");
    } else if (count > 0 && download->destination.path != NULL) {
        output_note("wrote %s %s%s (%s) to %s", output_format_count(count).text,
                    request->is_profile ? "sample" : "event", output_plural(count),
                    units_format_size(download->bytes).text, download->destination.name);
    }
}

static bool save(struct download *download, const char *target, struct error *err)
{
    struct destination *destination = &download->destination;
    download->is_terminal = isatty(destination->fd);
    download->progress = progress_start(clock_steady_ns());
    api_start(download->api, target, download->body);
    enum output_result result = receive(download, err);
    progress_clear(&download->progress);
    if (result != OUTPUT_WRITTEN) {
        return result == OUTPUT_CLOSED;
    }
    if (!destination_commit(destination, err)) {
        return false;
    }
    tell_outcome(download);
    return true;
}

bool export_write(struct api *api, const struct export_request *request, struct error *err)
{
    g_autoptr(GString) body = g_string_new(NULL);
    struct download download = {.request = request, .api = api, .body = body};
    if (!request->is_profile) {
        download.format = file_format_named("--format", request->format, err);
    }
    g_autoptr(GString) target =
        g_string_new(request->is_profile ? "/api/v1/profile" : "/api/v1/export");
    api_add_parameter(target, "format", request->format);
    api_add_parameter(target, "type", request->is_profile ? request->type : NULL);
    api_add_parameter(target, "q", request->filter);
    api_add_parameter(target, "from", request->from);
    api_add_parameter(target, "to", request->to);
    bool done = destination_open(&download.destination, request->path, err) &&
                save(&download, target->str, err);
    destination_close(&download.destination);
    return done;
}

static bool export_selection(struct api *api, struct export_request request,
                             const struct options *options, struct error *err)
{
    struct timestamp_text from = timestamp_format(options_number(options, FLAG_FROM));
    struct timestamp_text to = timestamp_format(options_number(options, FLAG_TO));
    request.from = options_text(options, FLAG_FROM) != NULL ? from.text : NULL;
    request.to = options_text(options, FLAG_TO) != NULL ? to.text : NULL;
    output_catch_interrupts();
    output_catch_hang_up();
    bool done = export_write(api, &request, err);
    output_die_if_interrupted();
    return done;
}

static int run_export(const struct options *options)
{
    g_autofree char *filter = selection_filter(options);
    if (filter == NULL) {
        return CLI_WRONG_USAGE;
    }
    struct error err;
    struct export_request request;
    if (!export_choose(options_text(options, FLAG_EXPORT_FORMAT),
                       options_text(options, FLAG_OUTPUT), options_text(options, FLAG_TYPE),
                       &request, &err) ||
        !selection_check_range(options, &err)) {
        return cli_fail(options, &err);
    }
    request.filter = filter;
    struct api *api = api_new(options, &err);
    bool done = api != NULL && export_selection(api, request, options, &err);
    api_free(api);
    return done ? CLI_DONE : cli_fail(options, &err);
}

const struct option_command export_command = {
    .name = "export",
    .summary = "Write stored events as a Chrome trace, a profile, NDJSON or CSV",
    .arguments = "[FILTER...]",
    .arguments_max = SIZE_MAX,
    .details = "chrome (.json) is for Perfetto, chrome://tracing and speedscope;\n"
               "pprof (.pb.gz, .pb, .pprof) has the samples of one --type, for 'go tool pprof';\n"
               "folded (.folded) has the same, for flamegraph.pl and speedscope;\n"
               "ndjson (.ndjson, .jsonl) is for scripts and 'tailrace import';\n"
               "csv (.csv) is for spreadsheets.\n"
               "A file is replaced only once the new one is whole.\n",
    .examples = "tailrace export service=shop --from 5m --format chrome -o trace.json\n"
                "tailrace export service=shop --type contention -o locks.pb.gz\n"
                "tailrace export 'dur>100ms' -o slow.csv\n"
                "tailrace export --format ndjson | zstd > all.ndjson.zst\n",
    .options = (const int[]){FLAG_EXPORT_FORMAT, FLAG_TYPE, FLAG_FROM, FLAG_TO, FLAG_OUTPUT,
                             CLIENT_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_export,
};
