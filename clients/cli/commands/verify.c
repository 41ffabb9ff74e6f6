#include "clients/cli/cli.h"

#include "clients/cli/output/output.h"
#include "clients/cli/output/table.h"
#include "common/base/json.h"
#include "common/base/units.h"
#include "server/cluster/cluster.h"
#include "server/store/verify.h"

struct findings {
    GString *out;
    struct table *table; /* NULL for JSON. */
    uint64_t files;
    uint64_t damaged_files;
    uint64_t events;
    uint64_t lost_events;
};

static bool is_damaged(const struct verify_file *file)
{
    return file->problem_count > 0 || file->lost_events > 0;
}

static void append_json(GString *out, const struct verify_file *file)
{
    struct json *json = json_new(out);
    json_open_object(json, NULL);
    json_string(json, "name", file->name);
    json_bool(json, "ok", !is_damaged(file));
    json_int(json, "bytes", (int64_t)file->bytes);
    json_int(json, "frames", (int64_t)file->frames);
    json_int(json, "events", (int64_t)file->events);
    json_int(json, "lost_events", (int64_t)file->lost_events);
    json_open_array(json, "problems");
    for (size_t i = 0; i < file->problem_count; i++) {
        json_string(json, NULL, file->problems[i]);
    }
    json_close_array(json);
    json_close_object(json);
    json_free(json);
    g_string_append_c(out, '\n');
}

static void add_row(struct table *table, const struct verify_file *file)
{
    bool damaged = is_damaged(file);
    table_add(table, STYLE_PLAIN, text_of(file->name));
    table_addf(table, STYLE_PLAIN, "%s", units_format_size(file->bytes).text);
    table_addf(table, STYLE_PLAIN, "%s", output_format_count(file->frames).text);
    table_addf(table, STYLE_PLAIN, "%s", output_format_count(file->events).text);
    table_addf(table, STYLE_PLAIN, "%s", output_format_count(file->lost_events).text);
    table_add(table, damaged ? STYLE_ALARM : STYLE_GOOD, text_of(damaged ? "DAMAGED" : "ok"));
    for (size_t i = 0; i < file->problem_count; i++) {
        g_autofree char *line = g_strconcat("    ", file->problems[i], NULL);
        table_add_line(table, STYLE_NOTABLE, text_of(line));
    }
}

static void on_file(const struct verify_file *file, void *context)
{
    struct findings *findings = context;
    findings->files++;
    findings->damaged_files += is_damaged(file);
    findings->events += file->events;
    findings->lost_events += file->lost_events;
    if (findings->table == NULL) {
        append_json(findings->out, file);
    } else {
        add_row(findings->table, file);
    }
}

static void append_verdict(const struct findings *findings)
{
    if (findings->damaged_files == 0) {
        g_string_append_printf(
            findings->out, "\nNo damage: %s event%s in %s file%s.\n",
            output_format_count(findings->events).text, output_plural(findings->events),
            output_format_count(findings->files).text, output_plural(findings->files));
        return;
    }
    g_string_append_printf(
        findings->out, "\nDamage in %s of %s file%s: %s event%s intact, %s lost.\n",
        output_format_count(findings->damaged_files).text,
        output_format_count(findings->files).text, output_plural(findings->files),
        output_format_count(findings->events).text, output_plural(findings->events),
        output_format_count(findings->lost_events).text);
}

static void explain_failure(const char *path, const struct error *err)
{
    g_autofree char *caches = g_build_filename(path, CLUSTER_DIRECTORY, NULL);
    if (err->code == ERROR_NOT_FOUND && g_file_test(caches, G_FILE_TEST_IS_DIR)) {
        output_note("'%s' has only the caches of a cluster's server; verify reads a single "
                    "server's data",
                    path);
    } else {
        output_note("%s", err->message);
    }
}

static int run_verify(const struct options *options)
{
    static const struct table_column columns[] = {
        {"FILE", false, 0},  {"SIZE", true, 0}, {"FRAMES", true, 0},
        {"EVENTS", true, 0}, {"LOST", true, 0}, {"STATE", false, 0},
    };
    g_autoptr(GString) out = g_string_new(NULL);
    struct findings findings = {.out = out};
    if (!options_number(options, FLAG_JSON)) {
        findings.table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
        table_add_titles(findings.table);
    }
    struct error err;
    bool checked = verify_store(options_arguments(options)[0], on_file, &findings, &err);
    if (findings.table != NULL) {
        table_render(findings.table, out);
        append_verdict(&findings);
    }
    table_free(findings.table);
    if (!checked) {
        explain_failure(options_arguments(options)[0], &err);
        return CLI_FAILED;
    }
    return cli_print(out) == CLI_DONE && findings.damaged_files == 0 ? CLI_DONE : CLI_FAILED;
}

const struct option_command verify_command = {
    .name = "verify",
    .summary = "Check every byte of a server's data directory",
    .arguments = "DIR",
    .arguments_min = 1,
    .arguments_max = 1,
    .details = "It changes nothing, and the server may be running. The exit status is 1 if any\n"
               "file is damaged. With --json it prints one object for each file.\n",
    .examples = "tailrace verify ~/.local/share/tailrace\n",
    .options = (const int[]){FLAG_JSON, FLAG_CONFIG, FLAG_END},
    .run = run_verify,
};
