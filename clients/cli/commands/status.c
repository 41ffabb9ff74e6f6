#include "clients/cli/cli.h"

#include "clients/cli/client/control.h"
#include "clients/cli/commands/status_recordings.h"
#include "clients/cli/output/output.h"
#include "clients/cli/output/table.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/units.h"
#include "proto/profilers.h"

#include <inttypes.h>
#include <stdio.h>

#define ANSWER_WAIT_NS (5 * NS_PER_SECOND)

static const char *or_empty(const char *string)
{
    return string != NULL ? string : "";
}

static void write_process(struct json *json, const Tailrace__Status__Process *process)
{
    char id[17];
    (void)snprintf(id, sizeof id, "%016" PRIx64, process->id);
    json_open_object(json, NULL);
    json_string(json, "id", id);
    json_int(json, "pid", process->pid);
    json_string(json, "service", or_empty(process->service));
    json_bool(json, "alive", process->alive);
    json_int(json, "blocks", (int64_t)process->blocks);
    json_int(json, "pool_bytes", (int64_t)process->pool_bytes);
    json_int(json, "used_bytes", (int64_t)process->used_bytes);
    json_int(json, "events", (int64_t)process->events);
    json_int(json, "lost", (int64_t)process->lost);
    profilers_write_json(json, process->profilers, process->n_profilers);
    json_close_object(json);
}

static void write_link_and_spool(struct json *json, const Tailrace__Status *status)
{
    json_open_object(json, "link");
    json_string(json, "url", or_empty(status->url));
    json_bool(json, "connected", status->connected);
    json_string(json, "error", or_empty(status->link_error));
    json_close_object(json);
    json_open_object(json, "spool");
    json_int(json, "bytes", (int64_t)status->spool_bytes);
    json_int(json, "limit_bytes", (int64_t)status->spool_limit_bytes);
    json_int(json, "frames", (int64_t)status->spool_frames);
    json_bool(json, "full", status->spool_full);
    json_close_object(json);
}

static void append_json(GString *out, const Tailrace__Status *status)
{
    struct json *json = json_new(out);
    json_open_object(json, NULL);
    json_string(json, "host", or_empty(status->host));
    json_string(json, "version", or_empty(status->version));
    json_string(json, "categories", or_empty(status->categories));
    json_int(json, "events", (int64_t)status->events);
    json_int(json, "frames", (int64_t)status->frames);
    json_open_object(json, "losses");
    for (size_t i = 0; i < status->n_losses; i++) {
        json_int(json, or_empty(status->losses[i]->cause), (int64_t)status->losses[i]->events);
    }
    json_close_object(json);
    write_link_and_spool(json, status);
    if (status->has_clock_offset_ns) {
        json_int(json, "clock_offset", status->clock_offset_ns);
        json_int(json, "clock_error", (int64_t)status->clock_error_ns);
    }
    status_recordings_write(json, status, clock_wall_ns());
    json_open_array(json, "processes");
    for (size_t i = 0; i < status->n_processes; i++) {
        write_process(json, status->processes[i]);
    }
    json_close_array(json);
    json_close_object(json);
    json_free(json);
    g_string_append_c(out, '\n');
}

static void add_link(struct table *table, const Tailrace__Status *status)
{
    const char *why = or_empty(status->link_error);
    table_add(table, STYLE_BOLD, text_of("Link"));
    if (status->connected) {
        table_addf(table, STYLE_GOOD, "connected to %s", or_empty(status->url));
    } else {
        table_addf(table, STYLE_ALARM, "NOT CONNECTED to %s%s%s", or_empty(status->url),
                   *why != '\0' ? ": " : "", why);
    }
}

static void add_clock(struct table *table, const Tailrace__Status *status)
{
    int64_t distance_ns = ABS(status->clock_offset_ns);
    int64_t error_ns = (int64_t)status->clock_error_ns;
    table_add(table, STYLE_BOLD, text_of("Clock"));
    if (distance_ns <= error_ns) {
        table_addf(table, STYLE_PLAIN, "within %s of the server's",
                   units_format_duration(distance_ns + error_ns).text);
        return;
    }
    table_addf(table, distance_ns >= NS_PER_SECOND ? STYLE_ALARM : STYLE_PLAIN,
               "%s %s the server's, give or take %s", units_format_duration(distance_ns).text,
               status->clock_offset_ns > 0 ? "ahead of" : "behind",
               units_format_duration(error_ns).text);
}

static void add_losses(struct table *table, const Tailrace__Status *status)
{
    table_add(table, STYLE_BOLD, text_of("Lost"));
    if (status->n_losses == 0) {
        table_add(table, STYLE_PLAIN, text_of("nothing"));
    }
    for (size_t i = 0; i < status->n_losses; i++) {
        const Tailrace__Status__Loss *loss = status->losses[i];
        if (i > 0) {
            table_add(table, STYLE_PLAIN, text_of(""));
        }
        table_addf(table, STYLE_ALARM, "%s event%s: %s", output_format_count(loss->events).text,
                   output_plural(loss->events), or_empty(loss->cause));
    }
}

static void append_summary(GString *out, const Tailrace__Status *status)
{
    static const struct table_column columns[2] = {{0}};
    struct table *table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    table_add(table, STYLE_BOLD, text_of("Collector"));
    table_addf(table, STYLE_PLAIN, "%s, version %s", or_empty(status->host),
               or_empty(status->version));
    table_add(table, STYLE_BOLD, text_of("Categories"));
    table_add(table, STYLE_PLAIN, text_of(status->categories));
    add_link(table, status);
    if (status->has_clock_offset_ns) {
        add_clock(table, status);
    }
    table_add(table, STYLE_BOLD, text_of("Spool"));
    table_addf(table, status->spool_full ? STYLE_ALARM : STYLE_PLAIN,
               "%s%s of %s, %s frame%s not yet acknowledged", status->spool_full ? "FULL: " : "",
               units_format_size(status->spool_bytes).text,
               units_format_size(status->spool_limit_bytes).text,
               output_format_count(status->spool_frames).text, output_plural(status->spool_frames));
    status_recordings_add_rows(table, status, clock_wall_ns());
    table_add(table, STYLE_BOLD, text_of("Collected"));
    table_addf(table, STYLE_PLAIN, "%s event%s in %s frame%s since it started",
               output_format_count(status->events).text, output_plural(status->events),
               output_format_count(status->frames).text, output_plural(status->frames));
    add_losses(table, status);
    table_render(table, out);
    table_free(table);
}

static void add_process(struct table *table, const Tailrace__Status__Process *process)
{
    table_addf(table, STYLE_PLAIN, "%" PRId64, process->pid);
    table_add(table, STYLE_PLACE, text_of(process->service));
    table_add(table, process->alive ? STYLE_GOOD : STYLE_NOTABLE,
              text_of(process->alive ? "running" : "exited"));
    table_addf(table, STYLE_PLAIN, "%s", units_format_size(process->pool_bytes).text);
    table_addf(table, STYLE_PLAIN, "%s", units_format_size(process->used_bytes).text);
    table_addf(table, STYLE_PLAIN, "%s", output_format_count(process->events).text);
    table_addf(table, process->lost > 0 ? STYLE_ALARM : STYLE_PLAIN, "%s",
               output_format_count(process->lost).text);
}

static void append_processes(GString *out, const Tailrace__Status *status)
{
    static const struct table_column columns[] = {
        {"PID", true, 0},  {"SERVICE", false, 40}, {"STATE", false, 0}, {"POOL", true, 0},
        {"USED", true, 0}, {"EVENTS", true, 0},    {"LOST", true, 0},
    };
    g_string_append_c(out, '\n');
    if (status->n_processes == 0) {
        g_string_append(out, "No program is recording.\n");
        return;
    }
    struct table *table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    table_add_titles(table);
    for (size_t i = 0; i < status->n_processes; i++) {
        add_process(table, status->processes[i]);
    }
    table_render(table, out);
    table_free(table);
}

static void add_profiler(struct table *table, int64_t pid, const Tailrace__Profiler *profiler)
{
    table_addf(table, STYLE_PLAIN, "%" PRId64, pid);
    table_add(table, STYLE_PLAIN, text_of(profiler->name));
    table_add(table, g_strcmp0(profiler->state, "on") == 0 ? STYLE_GOOD : STYLE_NOTABLE,
              text_of(profiler->state));
    table_addf(table, STYLE_PLAIN, "%s",
               profiler->interval_ns > 0 ? units_format_duration(profiler->interval_ns).text : "");
    table_addf(table, STYLE_PLAIN, "%s", output_format_count((uint64_t)profiler->samples).text);
    table_addf(table, STYLE_PLAIN, "%s",
               output_format_count((uint64_t)profiler->failed_walks).text);
    table_add(table, STYLE_PLAIN, text_of(profiler->reason));
}

static void append_profilers(GString *out, const Tailrace__Status *status)
{
    static const struct table_column columns[] = {
        {"PID", true, 0},      {"PROFILER", false, 0}, {"STATE", false, 0},
        {"INTERVAL", true, 0}, {"SAMPLES", true, 0},   {"FAILED WALKS", true, 0},
        {"REASON", false, 0},
    };
    struct table *table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    table_add_titles(table);
    size_t rows = 0;
    for (size_t i = 0; i < status->n_processes; i++) {
        const Tailrace__Status__Process *process = status->processes[i];
        for (size_t k = 0; k < process->n_profilers; k++) {
            add_profiler(table, process->pid, process->profilers[k]);
        }
        rows += process->n_profilers;
    }
    if (rows > 0) {
        g_string_append_c(out, '\n');
        table_render(table, out);
    }
    table_free(table);
}

static bool describe(struct control *control, bool as_json, GString *out, struct error *err)
{
    Tailrace__Request request = TAILRACE__REQUEST__INIT;
    request.has_status = true;
    request.status = true;
    const Tailrace__Reply *reply = control_call(control, &request, ANSWER_WAIT_NS, err);
    if (reply == NULL) {
        return false;
    }
    if (reply->status == NULL) {
        return error_set(err, ERROR_IO, "the collector gave no status: %s", or_empty(reply->error));
    }
    if (as_json) {
        append_json(out, reply->status);
    } else {
        append_summary(out, reply->status);
        status_recordings_append(out, reply->status, clock_wall_ns());
        append_processes(out, reply->status);
        append_profilers(out, reply->status);
    }
    return true;
}

static int run_status(const struct options *options)
{
    struct error err;
    g_autoptr(GString) out = g_string_new(NULL);
    struct control *control = control_open(options_text(options, FLAG_RUN_DIR), &err);
    bool done = control != NULL && describe(control, options_number(options, FLAG_JSON), out, &err);
    control_close(control);
    return done ? cli_print(out) : cli_fail(options, &err);
}

const struct option_command status_command = {
    .name = "status",
    .summary = "Show this host's collector: link, buffers, losses, recordings and processes",
    .details = "It fails only if no collector answers. With --json it prints one object.\n",
    .examples = "tailrace status\n"
                "tailrace status --json | jq .link.connected\n",
    .options = (const int[]){FLAG_JSON, FLAG_RUN_DIR, FLAG_CONFIG, FLAG_END},
    .run = run_status,
};
