#include "clients/cli/cli.h"

#include "clients/cli/client/api.h"
#include "clients/cli/client/reply.h"
#include "clients/cli/client/selection.h"
#include "clients/cli/output/output.h"
#include "clients/cli/output/progress.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/timestamp.h"
#include "common/base/units.h"
#include "common/formats/readers.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct importer {
    const struct options *options;
    struct api *api;
    GString *target;
    GString *body;
    struct json_tree *tree;

    /* Of all the files so far. */
    uint64_t stored_files;
    uint64_t events;
    int64_t first_ns;
    int64_t last_ns;
    char *type; /* Of the first with samples; or NULL. */
    bool has_failed;
};

static bool is_standard_input(const char *path)
{
    return strcmp(path, "-") == 0;
}

static const char *name_of(const char *path)
{
    return is_standard_input(path) ? "standard input" : path;
}

/* Before any is sent: running the command again after a typo would store the others twice. */
static bool check_files(char *const *paths)
{
    bool are_readable = true;
    for (; *paths != NULL; paths++) {
        if (is_standard_input(*paths)) {
            continue;
        }
        int cause = access(*paths, R_OK) != 0 ? errno : 0;
        cause = g_file_test(*paths, G_FILE_TEST_IS_DIR) ? EISDIR : cause;
        if (cause != 0) {
            output_note("%s: cannot read it: %s; nothing was imported", *paths, g_strerror(cause));
            are_readable = false;
        }
    }
    return are_readable;
}

static bool open_upload(const char *path, struct api_upload *upload, struct error *err)
{
    upload->fd = is_standard_input(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (upload->fd < 0) {
        return error_from_errno(err, "cannot read it");
    }
    struct stat file;
    off_t offset = lseek(upload->fd, 0, SEEK_CUR);
    if (fstat(upload->fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > offset) {
        upload->bytes = (uint64_t)(file.st_size - offset);
    }
    return true;
}

static bool send_file(struct importer *importer, const char *name, struct api_upload *upload,
                      struct error *err)
{
    api_start_upload(importer->api, importer->target->str, upload,
                     g_string_truncate(importer->body, 0));
    struct progress progress = progress_start(clock_steady_ns());
    progress.is_wanted &= !isatty(upload->fd); /* Somebody is typing there. */
    enum api_state state = API_RUNNING;
    while (state == API_RUNNING && !output_is_interrupted()) {
        progress_show(&progress, clock_steady_ns(), upload->read_bytes, upload->bytes, "%s%s  %s",
                      units_format_size(upload->read_bytes).text,
                      upload->has_ended ? ", storing" : "", name);
        state = api_step(importer->api, PROGRESS_EVERY_MS, err);
    }
    progress_clear(&progress);
    return state == API_RUNNING ? error_set(err, ERROR_BUSY, "interrupted") : state == API_FINISHED;
}

static const struct json_node *read_reply(struct importer *importer, struct error *err)
{
    struct text body = {importer->body->str, importer->body->len};
    const struct json_node *reply = json_tree_read(importer->tree, body, err);
    const struct json_node *events = json_node_member(reply, "events");
    if (events == NULL || events->type != JSON_NUMBER) {
        error_set(err, ERROR_IO, "%s sent no count of events; does --url name a Tailrace server?",
                  api_url(importer->api));
        return NULL;
    }
    return reply;
}

static void widen_range(struct importer *importer, const struct json_node *time)
{
    int64_t ns = 0;
    struct error ignored;
    if (time != NULL && time->type == JSON_STRING &&
        timestamp_parse_rfc3339(time->text.data, &ns, &ignored)) {
        importer->first_ns = MIN(importer->first_ns, ns);
        importer->last_ns = MAX(importer->last_ns, ns);
    }
}

static void append_json(GString *out, const char *path, const struct json_node *reply)
{
    g_string_append(out, "{\"file\":");
    json_append_string(out, text_of(path));
    size_t bracket = out->len;
    json_node_append(reply, out);
    out->str[bracket] = ',';
}

static void append_member(GString *out, const char *lead, const struct json_node *object,
                          const char *key)
{
    const struct json_node *member = json_node_member(object, key);
    if (member != NULL) {
        text_append_printable(g_string_append(out, lead), member->text);
    }
}

static void append_sentence(GString *out, const char *path, const struct json_node *reply,
                            const char *url)
{
    uint64_t events = reply_count(reply, "events");
    uint64_t skipped = reply_count(reply, "skipped");
    text_append_printable(out, text_of(name_of(path)));
    g_string_append_printf(out, ": stored %s event%s", output_format_count(events).text,
                           output_plural(events));
    if (skipped > 0) {
        g_string_append_printf(out, " and skipped %s", output_format_count(skipped).text);
    }
    const struct json_node *causes = json_node_member(reply, "skipped_by_cause");
    for (const struct json_node *skip = NULL; causes && (skip = json_node_next(causes, skip));) {
        append_member(out, "\n  ", skip, "cause");
        g_string_append_printf(out, ": %s", output_format_count(reply_count(skip, "count")).text);

        append_member(out, ", first at ", skip, "first");
    }
    if (json_node_member(reply, "dashboard") != NULL) {
        g_string_append_printf(out, "\n  Dashboard: %s", url);
        append_member(out, "", reply, "dashboard");
    }
}

static void report(struct importer *importer, const char *path, const struct json_node *reply)
{
    importer->stored_files++;
    importer->events += reply_count(reply, "events");
    widen_range(importer, json_node_member(reply, "first_time"));
    widen_range(importer, json_node_member(reply, "last_time"));
    const struct json_node *types = json_node_member(reply, "profile_types");
    if (types != NULL && types->size > 1 && importer->type == NULL) {
        importer->type = g_strdup(json_node_next(types, NULL)->text.data);
    }
    g_autoptr(GString) out = g_string_new(NULL);
    if (options_number(importer->options, FLAG_JSON)) {
        append_json(out, path, reply);
    } else {
        append_sentence(out, path, reply, api_url(importer->api));
    }
    importer->has_failed |= cli_print(g_string_append_c(out, '\n')) != CLI_DONE;
    g_autofree char *lead = g_strconcat(name_of(path), ": ", NULL);
    reply_note_warnings(reply, lead);
}

/* Returns whether the next file is worth trying. */
static bool import_file(struct importer *importer, const char *path)
{
    struct error err;
    struct api_upload upload = {0};
    const struct json_node *reply = NULL;
    bool is_in_doubt = false;
    if (open_upload(path, &upload, &err)) {
        if (send_file(importer, name_of(path), &upload, &err)) {
            reply = read_reply(importer, &err);
        }
        /* The server stores a file once it has all of it, whether or not we hear of that. */
        is_in_doubt = upload.has_ended && !api_was_refused(importer->api);
        api_stop(importer->api);
        (void)close(upload.fd);
    }
    if (reply != NULL) {
        report(importer, path, reply);
        return true;
    }
    importer->has_failed = true;
    options_explain(importer->options, &err);
    output_note("%s: %s", name_of(path), err.message);
    output_note("%s: %s", name_of(path),
                is_in_doubt ? "all of it may have been stored; check before importing it again"
                            : "nothing of it was stored");
    return err.code != ERROR_BUSY;
}

/* Ends a command that reads what was imported. */
static void append_range(const struct importer *importer, GString *out)
{
    g_string_append_printf(out, " --from %s", timestamp_format(importer->first_ns).text);
    if (importer->last_ns < INT64_MAX) {
        g_string_append_printf(out, " --to %s", timestamp_format(importer->last_ns + 1).text);
    }
    if (strcmp(api_url(importer->api), cli_flags[FLAG_URL].fallback) != 0) {
        g_autofree char *url = g_shell_quote(api_url(importer->api));
        g_string_append_printf(out, " --url %s", url);
    }
    g_string_append_c(out, '\n');
}

static void summarise(struct importer *importer, uint64_t files)
{
    g_autoptr(GString) out = g_string_new(NULL);
    if (files > 1) {
        g_string_append_printf(
            out, "Stored %s event%s from %s of %s files.\n",
            output_format_count(importer->events).text, output_plural(importer->events),
            output_format_count(importer->stored_files).text, output_format_count(files).text);
    }
    if (importer->first_ns <= importer->last_ns) {
        append_range(importer, g_string_append(out, "To see them: tailrace query"));
    }
    if (importer->first_ns <= importer->last_ns && importer->type != NULL) {
        g_autofree char *type = g_shell_quote(importer->type);
        text_append_printable(g_string_append(out, "Their hottest functions: tailrace top --type "),
                              text_of(type));
        append_range(importer, out);
    }
    importer->has_failed |= cli_print(out) != CLI_DONE;
}

static void import_files(struct importer *importer, char **paths)
{
    output_catch_interrupts();
    bool goes_on = true;
    for (char **path = paths; *path != NULL; path++) {
        if (goes_on && !output_is_interrupted()) {
            goes_on = import_file(importer, *path);
        } else {
            output_note("%s: not sent", name_of(*path));
        }
    }
    if (!options_number(importer->options, FLAG_JSON)) {
        summarise(importer, g_strv_length(paths));
    }
    output_die_if_interrupted();
}

static bool check_format(const char *format, struct error *err)
{
    return format == NULL || input_format_named(format, err) != NULL ||
           error_prefix(err, "--format");
}

static int run_import(const struct options *options)
{
    struct error err;
    const char *format = options_text(options, FLAG_IMPORT_FORMAT);
    struct api *api = check_format(format, &err) ? api_new(options, &err) : NULL;
    if (api == NULL) {
        return cli_fail(options, &err);
    }
    g_autoptr(GString) target = g_string_new("/api/v1/import");
    api_add_parameter(target, "format", format);
    api_add_parameter(target, "service", options_text(options, FLAG_IMPORT_SERVICE));
    api_add_parameter(target, "type", options_text(options, FLAG_IMPORT_TYPE));
    api_add_parameter(target, "unit", options_text(options, FLAG_IMPORT_UNIT));
    selection_add_time(target, options, FLAG_AT);
    g_autoptr(GString) body = g_string_new(NULL);
    struct importer importer = {
        .options = options,
        .api = api,
        .target = target,
        .body = body,
        .tree = json_tree_new(UINT32_MAX),
        .first_ns = INT64_MAX,
        .last_ns = INT64_MIN,
        .has_failed = !check_files(options_arguments(options)),
    };
    if (!importer.has_failed) {
        import_files(&importer, options_arguments(options));
    }
    json_tree_free(importer.tree);
    g_free(importer.type);
    api_free(api);
    return importer.has_failed ? CLI_FAILED : CLI_DONE;
}

const struct option_command import_command = {
    .name = "import",
    .summary = "Store the events of files",
    .arguments = "FILE...",
    .arguments_min = 1,
    .arguments_max = SIZE_MAX,
    .details = "A file is a Chrome trace, a pprof profile, folded stacks, OTLP JSON, nettrace or\n"
               "NDJSON events, gzipped or not, and - is standard input. Each is stored whole or\n"
               "not at all. Importing a file twice stores its events twice.\n",
    .examples = "tailrace import trace.json cpu.pb.gz\n"
                "tailrace import perf.folded --service shop --at '2026-12-25 10:00'\n"
                "zstd -dc all.ndjson.zst | tailrace import - --service replay\n",
    .options = (const int[]){FLAG_IMPORT_FORMAT, FLAG_IMPORT_SERVICE, FLAG_AT, FLAG_IMPORT_TYPE,
                             FLAG_IMPORT_UNIT, FLAG_JSON, CLIENT_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_import,
};
