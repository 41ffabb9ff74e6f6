#include "clients/cli/commands/status_recordings.h"

#include "clients/cli/output/output.h"
#include "common/base/units.h"
#include "proto/orders.h"
#include "proto/pool.h"

static const char *or_else(const char *string, const char *absent)
{
    return string != NULL && *string != '\0' ? string : absent;
}

static const char *mode_of(const Tailrace__Recording *recording)
{
    return recording->flight ? "flight" : "stream";
}

static void write_strings(struct json *json, const char *key, char *const *strings, size_t count)
{
    json_open_array(json, key);
    for (size_t i = 0; i < count; i++) {
        json_string(json, NULL, strings[i]);
    }
    json_close_array(json);
}

static void write_recording(struct json *json, const Tailrace__Recording *recording)
{
    json_open_object(json, NULL);
    json_string(json, "name", or_else(recording->name, ""));
    json_string(json, "where", or_else(recording->where, "all"));
    json_string(json, "categories", or_else(recording->categories, "none"));
    write_strings(json, "profile", recording->profilers, recording->n_profilers);
    write_strings(json, "providers", recording->providers, recording->n_providers);
    json_int(json, "sample_every", recording->sample_every_ns);
    json_string(json, "mode", mode_of(recording));
    if (recording->has_ends_ns) {
        json_time(json, "ends", recording->ends_ns);
    }
    json_close_object(json);
}

void status_recordings_write(struct json *json, const Tailrace__Status *status, int64_t now_ns)
{
    if (status->flight != NULL) {
        orders_write_reach(json, status->flight, now_ns);
    }
    if (status->n_recordings == 0) {
        return;
    }
    json_open_array(json, "recordings");
    for (size_t i = 0; i < status->n_recordings; i++) {
        write_recording(json, status->recordings[i]);
    }
    json_close_array(json);
    write_strings(json, "triggers", status->triggers, status->n_triggers);
}

static void add_strings(struct table *table, char *const *strings, size_t count)
{
    g_autoptr(GString) cell = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        g_string_append_printf(cell, "%s%s", i > 0 ? "," : "", strings[i]);
    }
    table_add(table, STYLE_PLAIN, text_of(or_else(cell->str, "none")));
}

static void add_ring(struct table *table, const Tailrace__Reach *ring, int64_t now_ns)
{
    struct units_text size = units_format_size(ring->blocks * POOL_BLOCK_BYTES);
    table_add(table, STYLE_BOLD, text_of("Flight ring"));
    if (ring->events == 0) {
        table_addf(table, STYLE_PLAIN, "%s, empty", size.text);
        return;
    }
    table_addf(table, STYLE_PLAIN, "%s of %s, %s event%s, reaching back %s",
               units_format_size(ring->used_bytes).text, size.text,
               output_format_count(ring->events).text, output_plural(ring->events),
               units_format_duration(now_ns - CLAMP(ring->since_ns, 0, now_ns)).text);
}

void status_recordings_add_rows(struct table *table, const Tailrace__Status *status, int64_t now_ns)
{
    if (status->flight != NULL) {
        add_ring(table, status->flight, now_ns);
    }
    if (status->n_recordings > 0) {
        table_add(table, STYLE_BOLD, text_of("Triggers"));
        add_strings(table, status->triggers, status->n_triggers);
    }
}

static void add_recording(struct table *table, const Tailrace__Recording *recording, int64_t now_ns)
{
    table_add(table, STYLE_PLACE, text_of(or_else(recording->name, "(standing)")));
    table_add(table, STYLE_PLAIN, text_of(mode_of(recording)));
    table_add(table, STYLE_PLAIN, text_of(or_else(recording->categories, "none")));
    add_strings(table, recording->profilers, recording->n_profilers);
    table_addf(table, STYLE_PLAIN, "%s", units_format_duration(recording->sample_every_ns).text);
    if (recording->has_ends_ns) {
        table_addf(table, STYLE_PLAIN, "in %s",
                   units_format_duration(MAX(recording->ends_ns, now_ns) - now_ns).text);
    } else {
        table_add(table, STYLE_PLAIN, text_of("never"));
    }
    table_add(table, STYLE_PLAIN, text_of(or_else(recording->where, "all")));
}

void status_recordings_append(GString *out, const Tailrace__Status *status, int64_t now_ns)
{
    static const struct table_column columns[] = {
        {"RECORDING", false, 0}, {"MODE", false, 0},    {"CATEGORIES", false, 30},
        {"PROFILE", false, 30},  {"INTERVAL", true, 0}, {"ENDS", false, 0},
        {"WHERE", false, 0},
    };
    if (status->n_recordings == 0) {
        return;
    }
    struct table *table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    table_add_titles(table);
    for (size_t i = 0; i < status->n_recordings; i++) {
        add_recording(table, status->recordings[i], now_ns);
    }
    g_string_append_c(out, '\n');
    table_render(table, out);
    table_free(table);
}
