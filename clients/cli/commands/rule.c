/* `tailrace rule add|remove|list`. The server judges the settings. */
#include "clients/cli/client/definition.h"
#include "clients/cli/client/selection.h"
#include "clients/cli/output/output.h"
#include "common/filter/field.h"

#include <math.h>

static void write_fields(struct json *json, const GArray *fields)
{
    json_open_array(json, "by");
    for (guint i = 0; i < fields->len; i++) {
        json_string(json, NULL, g_array_index(fields, struct named_field, i).typed);
    }
    json_close_array(json);
}

static void write_bound(struct json *json, const char *bound)
{
    char *end = NULL;
    double number = g_ascii_strtod(bound, &end);
    gint64 integer = 0;
    if (g_ascii_string_to_signed(bound, 10, INT64_MIN, INT64_MAX, &integer, NULL)) {
        json_int(json, NULL, integer);
    } else if (end != bound && *end == '\0' && isfinite(number)) {
        g_autoptr(GString) digits = g_string_new(NULL);
        json_append_double(digits, number);
        json_raw(json, NULL, text_of(digits->str));
    } else {
        json_string(json, NULL, bound);
    }
}

static void write_buckets(struct json *json, const char *list)
{
    g_auto(GStrv) bounds = g_strsplit(list, ",", -1);
    json_open_array(json, "buckets");
    for (char **bound = bounds; *bound != NULL; bound++) {
        write_bound(json, g_strstrip(*bound));
    }
    json_close_array(json);
}

static int write_settings(struct json *json, const struct options *options, const char *typed)
{
    g_autofree char *filter = selection_check_filter(typed);
    if (filter == NULL) {
        return CLI_WRONG_USAGE;
    }
    struct error err;
    g_autoptr(GArray) by = field_parse_list(options_text(options, FLAG_RULE_BY), SIZE_MAX, &err);
    if (by == NULL) {
        error_prefix(&err, "--by");
        return cli_fail(options, &err);
    }
    if (*filter != '\0') {
        json_string(json, "q", filter);
    }
    if (by->len > 0) {
        write_fields(json, by);
    }
    if (options_text(options, FLAG_RULE_OF) != NULL) {
        json_string(json, "of", options_text(options, FLAG_RULE_OF));
    }
    if (options_text(options, FLAG_BUCKETS) != NULL) {
        write_buckets(json, options_text(options, FLAG_BUCKETS));
    }
    if (options_text(options, FLAG_MAX_SERIES) != NULL) {
        json_int(json, "max_series", options_number(options, FLAG_MAX_SERIES));
    }
    return CLI_DONE;
}

static void note_added(const struct options *options, const struct api *api, const char *name)
{
    (void)options;
    output_note("saved the rule; its series have rule=\"%s\" on %s/metrics", name, api_url(api));
}

static const struct table_column columns[] = {
    {"NAME", false, 0},     {"OF", false, 30},    {"BY", false, 40},
    {"BUCKETS", false, 30}, {"FILTER", false, 0},
};

static void add_row(struct table *table, const struct json_node *rule,
                    const struct json_node *reply)
{
    (void)reply;
    definition_add_cell(table, json_node_member(rule, "name"), "-");
    definition_add_cell(table, json_node_member(rule, "of"), "dur");
    definition_add_cell(table, json_node_member(rule, "by"), "-");
    definition_add_cell(table, json_node_member(rule, "buckets"), "default");
    definition_add_cell(table, json_node_member(rule, "q"), "-");
}

static const struct definition_kind rules = {
    .noun = "rule",
    .add_verb = "add",
    .remove_verb = "remove",
    .settings = (const enum flag[]){FLAG_RULE_FILTER, FLAG_RULE_BY, FLAG_RULE_OF, FLAG_BUCKETS,
                                    FLAG_MAX_SERIES, FLAG_END},
    .filter = FLAG_RULE_FILTER,
    .write = write_settings,
    .note_added = note_added,
    .columns = columns,
    .column_count = G_N_ELEMENTS(columns),
    .add_row = add_row,
};

static int run_rule(const struct options *options)
{
    return definition_run(&rules, options);
}

const struct option_command rule_command = {
    .name = "rule",
    .summary = "Save a filter as a Prometheus histogram on /metrics",
    .arguments = "add NAME [FILTER...] | remove NAME | list",
    .arguments_min = 1,
    .arguments_max = SIZE_MAX,
    .details = "A rule counts the events that are stored after it is added. Adding a name again\n"
               "with other settings replaces that rule. Changes need the role admin.\n",
    .examples = "tailrace rule add shop service=shop kind=span --by name\n"
                "tailrace rule add slo --q name=checkout --buckets 100ms,250ms,1s\n"
                "tailrace rule list\n",
    .options = (const int[]){FLAG_RULE_FILTER, FLAG_RULE_BY, FLAG_RULE_OF, FLAG_BUCKETS,
                             FLAG_MAX_SERIES, FLAG_JSON, CLIENT_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_rule,
};
