/* `tailrace rule add|remove|list`. The server judges the settings. */
#include "clients/cli/cli.h"

#include "clients/cli/api.h"
#include "clients/cli/output.h"
#include "clients/cli/reply.h"
#include "clients/cli/selection.h"
#include "clients/cli/table.h"
#include "common/base/json.h"
#include "common/filter/field.h"

#include <math.h>

#define ROUTE "/api/v1/rules"

static const enum flag settings[] = {FLAG_RULE_FILTER, FLAG_RULE_BY, FLAG_RULE_OF, FLAG_BUCKETS,
                                     FLAG_MAX_SERIES};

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

static void write_settings(GString *out, const struct options *options, const char *name,
                           const char *filter, const GArray *by)
{
    struct json *json = json_new(out);
    json_open_object(json, NULL);
    json_string(json, "name", name);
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
    json_close_object(json);
    json_free(json);
}

static int add(const struct options *options, struct api *api, char **words)
{
    const char *flagged = options_text(options, FLAG_RULE_FILTER);
    g_autofree char *joined = g_strjoinv(" ", words + 1);
    g_autofree char *filter = selection_check_filter(flagged != NULL ? flagged : joined);
    if (filter == NULL) {
        return CLI_WRONG_USAGE;
    }
    struct error err;
    g_autoptr(GArray) by = field_parse_list(options_text(options, FLAG_RULE_BY), SIZE_MAX, &err);
    if (by == NULL) {
        error_prefix(&err, "--by");
        return cli_fail(options, &err);
    }
    g_autoptr(GString) request = g_string_new(NULL);
    g_autoptr(GString) answer = g_string_new(NULL);
    write_settings(request, options, words[0], filter, by);
    if (!api_send(api, "POST", ROUTE, request->str, answer, &err)) {
        return cli_fail(options, &err);
    }
    if (options_number(options, FLAG_JSON)) {
        return cli_print(answer);
    }
    output_note("saved the rule; its series have rule=\"%s\" on %s/metrics", words[0],
                api_url(api));
    return CLI_DONE;
}

static int remove_rule(const struct options *options, struct api *api, const char *name)
{
    struct error err;
    /* The server decodes the path before it routes, so these would lead to another route. */
    if (*name == '\0' || *name == '.' || strchr(name, '/') != NULL) {
        error_set(&err, ERROR_INVALID, "'%.100s' is not a rule's name", name);
        return cli_fail(options, &err);
    }
    g_autoptr(GString) target = g_string_new(ROUTE "/");
    g_string_append_uri_escaped(target, name, NULL, false);
    g_autoptr(GString) answer = g_string_new(NULL);
    if (!api_send(api, "DELETE", target->str, "", answer, &err)) {
        return cli_fail(options, &err);
    }
    return options_number(options, FLAG_JSON) ? cli_print(answer) : CLI_DONE;
}

static void add_cell(struct table *table, const struct json_node *node, const char *absent)
{
    g_autoptr(GString) cell = g_string_new(NULL);
    if (node != NULL && node->type == JSON_ARRAY) {
        for (const struct json_node *item = NULL; (item = json_node_next(node, item)) != NULL;) {
            g_string_append_printf(cell, "%s%s", cell->len > 0 ? "," : "", item->text.data);
        }
    } else if (node != NULL && node->type != JSON_NULL) {
        g_string_append_len(cell, node->text.data, (gssize)node->text.size);
    }
    table_add(table, cell->len > 0 ? STYLE_PLAIN : STYLE_FAINT,
              text_of(cell->len > 0 ? cell->str : absent));
}

static void render(const struct json_node *rules, GString *out)
{
    static const struct table_column columns[] = {{"NAME", false, 0},
                                                  {"OF", false, 30},
                                                  {"BY", false, 40},
                                                  {"BUCKETS", false, 30},
                                                  {"FILTER", false, 0}};
    struct table *table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    table_add_titles(table);
    for (const struct json_node *rule = NULL; (rule = json_node_next(rules, rule)) != NULL;) {
        add_cell(table, reply_member(rule, "name"), "-");
        add_cell(table, reply_member(rule, "of"), "dur");
        add_cell(table, reply_member(rule, "by"), "-");
        add_cell(table, reply_member(rule, "buckets"), "default");
        add_cell(table, reply_member(rule, "q"), "-");
    }
    table_render(table, out);
    table_free(table);
}

static int list(const struct options *options, struct api *api)
{
    struct error err;
    struct json_tree *tree = json_tree_new(UINT32_MAX);
    const struct json_node *rules =
        reply_member(reply_fetch(api, ROUTE, "rules", tree, &err), "rules");
    g_autoptr(GString) out = g_string_new(NULL);
    if (rules != NULL && options_number(options, FLAG_JSON)) {
        reply_append_lines(rules, out);
    } else if (rules != NULL && json_node_next(rules, NULL) == NULL) {
        output_note("there are no rules");
    } else if (rules != NULL) {
        render(rules, out);
    }
    json_tree_free(tree);
    return rules != NULL ? cli_print(out) : cli_fail(options, &err);
}

static bool check_usage(const struct options *options, char **words, struct error *err)
{
    unsigned count = g_strv_length(words);
    if (strcmp(words[0], "add") == 0 && count >= 2) {
        return count == 2 || options_text(options, FLAG_RULE_FILTER) == NULL ||
               error_set(err, ERROR_INVALID, "give the filter once: as words, or with --q");
    }
    if (!(strcmp(words[0], "remove") == 0 && count == 2) &&
        !(strcmp(words[0], "list") == 0 && count == 1)) {
        return error_set(err, ERROR_INVALID,
                         "write 'rule add NAME', 'rule remove NAME' or 'rule list'");
    }
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        if (options_text(options, settings[i]) != NULL) {
            return error_set(err, ERROR_INVALID, "--%s is only for 'rule add'",
                             cli_flags[settings[i]].name);
        }
    }
    return true;
}

static int run_rule(const struct options *options)
{
    char **words = options_arguments(options);
    struct error err;
    struct api *api = check_usage(options, words, &err) ? api_new(options, &err) : NULL;
    int status = CLI_DONE;
    if (api == NULL) {
        status = cli_fail(options, &err);
    } else if (strcmp(words[0], "add") == 0) {
        status = add(options, api, words + 1);
    } else if (strcmp(words[0], "remove") == 0) {
        status = remove_rule(options, api, words[1]);
    } else {
        status = list(options, api);
    }
    api_free(api);
    return status;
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
