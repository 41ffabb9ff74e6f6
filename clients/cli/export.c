#include "clients/cli/cli.h"

#include "clients/cli/api.h"
#include "clients/cli/destination.h"
#include "clients/cli/output.h"
#include "clients/cli/progress.h"
#include "clients/cli/selection.h"
#include "common/base/clock.h"
#include "common/base/units.h"
#include "common/formats/file_format.h"

#include <unistd.h>

struct download {
    const struct file_format *format;
    struct api *api;
    struct destination destination;
    bool is_terminal;
    struct progress progress;
    GString *body; /* What has come and is not yet written. */

    bool has_headers;
    uint64_t events_most;
    uint64_t bytes;
    uint64_t lines;
    bool is_in_quotes;
};

/* The program that a file's name promises, or NULL. */
static const char *compressor_of(const char *path)
{
    static const char *const programs[][2] = {
        {".gz", "gzip"}, {".zst", "zstd"}, {".xz", "xz"}, {".bz2", "bzip2"}};
    g_autofree char *lower = g_ascii_strdown(path, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++) {
        if (g_str_has_suffix(lower, programs[i][0])) {
            return programs[i][1];
        }
    }
    return NULL;
}

static const struct file_format *choose_format(const struct options *options, struct error *err)
{
    const char *name = options_text(options, FLAG_EXPORT_FORMAT);
    const char *path = options_text(options, FLAG_OUTPUT);
    const char *compressor = path == NULL ? NULL : compressor_of(path);
    if (compressor != NULL) {
        error_set(err, ERROR_INVALID,
                  "export does not compress; leave out -o, give --format, and add '| %s > FILE'",
                  compressor);
        return NULL;
    }
    const struct file_format *format =
        name == NULL && path != NULL ? file_format_of_path(path) : NULL;
    return format != NULL ? format : file_format_named("--format", name, err);
}

static void note_warnings(const char *list)
{
    g_auto(GStrv) warnings = g_strsplit(list != NULL ? list : "", ",", -1);
    for (char **escaped = warnings; *escaped != NULL; escaped++) {
        g_autofree char *warning = g_uri_unescape_string(*escaped, NULL);
        output_note("warning: %s", warning != NULL ? warning : *escaped);
    }
}

static bool read_count(const struct api *api, const char *header, uint64_t *count)
{
    const char *digits = api_header(api, header);
    return digits != NULL && g_ascii_string_to_unsigned(digits, 10, 0, UINT64_MAX, count, NULL);
}

static bool read_headers(struct download *download, struct error *err)
{
    uint64_t lost = 0;
    if (!read_count(download->api, "Tailrace-Lost", &lost) ||
        !read_count(download->api, "Tailrace-Events-Most", &download->events_most)) {
        return error_set(err, ERROR_IO, "%s sent no export; does --url name a Tailrace server?",
                         api_url(download->api));
    }
    download->has_headers = true;
    progress_clear(&download->progress);
    note_warnings(api_header(download->api, "Tailrace-Warnings"));
    output_note_losses(lost);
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
    download->bytes += piece.size;
}

static uint64_t events_of(const struct download *download)
{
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
    count_lines(download, taken);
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
        show_progress(download);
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
    uint64_t events = events_of(download);
    if (events == 0) {
        output_note("no events match");
    } else if (destination->path != NULL) {
        output_note("wrote %s event%s (%s) to %s", output_format_count(events).text,
                    output_plural(events), units_format_size(download->bytes).text,
                    destination->name);
    }
    return true;
}

static bool export_to_file(struct download *download, const struct options *options,
                           const char *filter, struct error *err)
{
    g_autoptr(GString) target = g_string_new("/api/v1/export");
    api_add_parameter(target, "format", download->format->name);
    api_add_parameter(target, "q", filter);
    selection_add_range(target, options);

    output_catch_interrupts();
    output_catch_hang_up();
    bool done = destination_open(&download->destination, options_text(options, FLAG_OUTPUT), err) &&
                save(download, target->str, err);
    destination_close(&download->destination);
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
    g_autoptr(GString) body = g_string_new(NULL);
    struct download download = {.format = choose_format(options, &err), .body = body};
    if (download.format == NULL || !selection_check_range(options, &err)) {
        return cli_fail(options, &err);
    }
    download.api = api_new(options, &err);
    bool done = download.api != NULL && export_to_file(&download, options, filter, &err);
    api_free(download.api);
    return done ? CLI_DONE : cli_fail(options, &err);
}

const struct option_command export_command = {
    .name = "export",
    .summary = "Write stored events as a Chrome trace, NDJSON or CSV",
    .arguments = "[FILTER...]",
    .arguments_max = SIZE_MAX,
    .details = "chrome (.json) is for Perfetto, chrome://tracing and speedscope;\n"
               "ndjson (.ndjson, .jsonl) is for scripts and 'tailrace import';\n"
               "csv (.csv) is for spreadsheets.\n"
               "A file is replaced only once the new one is whole.\n",
    .examples = "tailrace export service=shop --from 5m --format chrome -o trace.json\n"
                "tailrace export 'dur>100ms' -o slow.csv\n"
                "tailrace export --format ndjson | zstd > all.ndjson.zst\n",
    .options = (const int[]){FLAG_EXPORT_FORMAT, FLAG_FROM, FLAG_TO, FLAG_OUTPUT, CLIENT_FLAGS,
                             FLAG_CONFIG, FLAG_END},
    .run = run_export,
};
