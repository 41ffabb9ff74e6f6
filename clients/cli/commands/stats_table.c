#include "clients/cli/commands/stats_table.h"

#include "clients/cli/client/reply.h"
#include "clients/cli/output/figure.h"
#include "clients/cli/output/output.h"
#include "clients/cli/output/table.h"

#define NO_VALUE "-"

enum {
    KEY_COLUMNS_MAX = 60,
    /* Places in 2026-12-25T10:43:44.123456789Z. */
    TIME_SECOND_BYTES = 19,
    TIME_BYTES = 30,
};

static const struct {
    const char *member;
    const char *title;
} figures[] = {{"sum", "SUM"}, {"min", "MIN"}, {"p50", "P50"},
               {"p90", "P90"}, {"p99", "P99"}, {"max", "MAX"}};

/* Only columns that say something are shown. */
struct layout {
    const char *unit;
    const struct json_node *keys; /* The first group's; or NULL. */
    size_t time_bytes;            /* As many as any bucket needs; 0 without buckets. */
    bool has_figures;
    bool has_unmeasured;
    bool has_other_units;
};

/* Empty if it is absent. */
static struct text member_text(const struct json_node *group, const char *key)
{
    const struct json_node *member = json_node_member(group, key);
    bool has_text = member != NULL && (member->type == JSON_STRING || member->type == JSON_NUMBER);
    return has_text ? member->text : text_of("");
}

static struct text unit_of(const struct layout *layout, const struct json_node *group)
{
    return layout->unit != NULL ? text_of(layout->unit) : member_text(group, "unit");
}

/* The unit that figures do not carry themselves. */
static struct text other_unit(const struct layout *layout, const struct json_node *group)
{
    struct text unit = unit_of(layout, group);
    return figure_shows_unit(unit) ? text_of("") : unit;
}

/* Without the zone, and without decimals that are zero, in threes. */
static size_t bytes_needed(struct text time)
{
    if (time.size != TIME_BYTES) {
        return time.size;
    }
    size_t bytes = TIME_BYTES - 1;
    while (bytes > TIME_SECOND_BYTES + 1 && memcmp(time.data + bytes - 3, "000", 3) == 0) {
        bytes -= 3;
    }
    return bytes > TIME_SECOND_BYTES + 1 ? bytes : TIME_SECOND_BYTES;
}

static void widen_layout(struct layout *layout, const struct json_node *group)
{
    uint64_t measured = reply_count(group, "measured");
    size_t time_bytes = bytes_needed(member_text(group, "time"));
    layout->time_bytes = MAX(layout->time_bytes, time_bytes);
    layout->has_figures |= measured > 0;
    layout->has_unmeasured |= measured > 0 && measured != reply_count(group, "count");
    layout->has_other_units |=
        json_node_member(layout->keys, "unit") == NULL && other_unit(layout, group).size > 0;
}

static const struct json_node *next_key(const struct layout *layout, const struct json_node *key)
{
    return layout->keys != NULL ? json_node_next(layout->keys, key) : NULL;
}

static void add_column(GArray *columns, const char *title, bool is_numeric, size_t columns_max)
{
    struct table_column column = {title, is_numeric, columns_max};
    g_array_append_val(columns, column);
}

static GArray *make_columns(const struct layout *layout)
{
    GArray *columns = g_array_new(FALSE, FALSE, sizeof(struct table_column));
    if (layout->time_bytes > 0) {
        add_column(columns, "TIME", false, 0);
    }
    for (const struct json_node *key = NULL; (key = next_key(layout, key)) != NULL;) {
        add_column(columns, key->key.data, false, KEY_COLUMNS_MAX);
    }
    add_column(columns, "COUNT", true, 0);
    if (layout->has_unmeasured) {
        add_column(columns, "MEASURED", true, 0);
    }
    for (size_t i = 0; layout->has_figures && i < G_N_ELEMENTS(figures); i++) {
        add_column(columns, figures[i].title, true, 0);
    }
    if (layout->has_other_units) {
        add_column(columns, "UNIT", false, 0);
    }
    return columns;
}

/* "200" and 200 are different groups, and must look it. */
static bool needs_quotes(struct text text)
{
    static const char *const words[] = {"", NO_VALUE, "true", "false", NULL};
    char *end = NULL;
    (void)g_ascii_strtod(text.data, &end);
    return g_strv_contains(words, text.data) || *end == '\0' || strchr("\"[ ", text.data[0]) ||
           text.data[text.size - 1] == ' ';
}

static void add_key(struct table *table, const struct json_node *value)
{
    if (value == NULL || value->type == JSON_NULL) {
        table_add(table, STYLE_FAINT, text_of(NO_VALUE));
    } else if (value->type == JSON_NUMBER && text_equal(value->key, text_of("dur"))) {
        /* Not rounded, since two keys must not look alike. */
        table_addf(table, STYLE_PLAIN, "%sns", value->text.data);
    } else if (value->type == JSON_STRING && !needs_quotes(value->text)) {
        table_add(table, STYLE_PLAIN, value->text);
    } else {
        g_autoptr(GString) json = g_string_new(NULL);
        json_node_append(value, json);
        table_add(table, STYLE_PLAIN, (struct text){json->str, json->len});
    }
}

static void add_figure(struct table *table, struct text digits, struct text unit)
{
    if (digits.size == 0) {
        table_add(table, STYLE_FAINT, text_of(NO_VALUE));
    } else {
        g_autofree char *figure = figure_format(digits.data, unit);
        table_add(table, STYLE_PLAIN, text_of(figure));
    }
}

static void add_count(struct table *table, const struct json_node *group, const char *member)
{
    table_add(table, STYLE_NUMBER, text_of(output_format_count(reply_count(group, member)).text));
}

static void add_row(struct table *table, const struct layout *layout, const struct json_node *group)
{
    if (layout->time_bytes > 0) {
        table_addf(table, STYLE_FAINT, "%.*sZ", (int)layout->time_bytes,
                   member_text(group, "time").data);
    }
    for (const struct json_node *key = NULL; (key = next_key(layout, key)) != NULL;) {
        add_key(table, json_node_member(json_node_member(group, "key"), key->key.data));
    }
    add_count(table, group, "count");
    if (layout->has_unmeasured) {
        add_count(table, group, "measured");
    }
    for (size_t i = 0; layout->has_figures && i < G_N_ELEMENTS(figures); i++) {
        add_figure(table, member_text(group, figures[i].member), unit_of(layout, group));
    }
    if (layout->has_other_units) {
        table_add(table, STYLE_PLAIN, other_unit(layout, group));
    }
}

static int compare_times(const void *a, const void *b)
{
    return strcmp(member_text(*(const struct json_node *const *)a, "time").data,
                  member_text(*(const struct json_node *const *)b, "time").data);
}

void stats_table_render(const struct json_node *groups, const char *unit, GString *out)
{
    struct layout layout = {.unit = unit};
    const struct json_node *keys = json_node_member(json_node_next(groups, NULL), "key");
    layout.keys = keys != NULL && keys->type == JSON_OBJECT ? keys : NULL;
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    for (const struct json_node *group = NULL; (group = json_node_next(groups, group)) != NULL;) {
        widen_layout(&layout, group);
        g_ptr_array_add(rows, (void *)group);
    }
    /* People read buckets in order of time. The sort is stable, so each keeps its largest first. */
    if (layout.time_bytes > 0) {
        g_ptr_array_sort(rows, compare_times);
    }
    g_autoptr(GArray) columns = make_columns(&layout);
    struct table *table =
        table_new((const struct table_column *)columns->data, columns->len, output_has_colour());
    table_add_titles(table);
    for (guint i = 0; i < rows->len; i++) {
        add_row(table, &layout, rows->pdata[i]);
    }
    table_render(table, out);
    table_free(table);
}
