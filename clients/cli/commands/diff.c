#include "clients/cli/cli.h"

#include "clients/cli/client/profile_reply.h"
#include "clients/cli/client/selection.h"
#include "clients/cli/commands/verdict.h"
#include "clients/cli/output/output.h"

struct comparison {
    struct verdict_rule rule;
    const struct json_node *reply;
    GPtrArray *shown; /* Of its functions. */
};

/* Asking. */

static bool has_base_range(const struct options *options)
{
    return options_text(options, FLAG_BASE_FROM) != NULL ||
           options_text(options, FLAG_BASE_TO) != NULL;
}

static bool check_base(const struct options *options, struct error *err)
{
    if (!selection_check_order(options, FLAG_BASE_FROM, FLAG_BASE_TO, err)) {
        return false;
    }
    return options_text(options, FLAG_BASE) != NULL || has_base_range(options) ||
           error_set(err, ERROR_INVALID,
                     "there is nothing to compare with; give --base FILTER, or --base-from and "
                     "--base-to");
}

/* NULL, once it has said why, if a filter is wrong. */
static GString *make_target(const struct options *options, const struct verdict_rule *rule)
{
    const char *typed_base = options_text(options, FLAG_BASE);
    g_autofree char *filter = selection_filter(options);
    g_autofree char *base = typed_base != NULL ? selection_check_filter(typed_base) : NULL;
    if (filter == NULL || (typed_base != NULL && base == NULL)) {
        return NULL;
    }
    size_t limit = rule->has_limit ? PROFILE_FUNCTIONS_MAX : profile_reply_limit(options);
    GString *target = profile_reply_target(options, filter, limit);
    /* An empty parameter would count as absent. */
    api_add_parameter(target, "base_q", base != NULL && *base == '\0' ? " " : base);
    selection_add_time(target, options, FLAG_BASE_FROM);
    selection_add_time(target, options, FLAG_BASE_TO);
    api_add_parameter(target, "normalize", rule->is_normalized ? "true" : NULL);
    return target;
}

/* Showing. */

static void choose_functions(struct comparison *comparison, size_t limit)
{
    const struct json_node *functions = json_node_member(comparison->reply, "functions");
    const struct json_node *at = NULL;
    while (comparison->shown->len < limit && (at = json_node_next(functions, at)) != NULL) {
        g_ptr_array_add(comparison->shown, (void *)at);
    }
}

static void add_change(struct table *table, const struct json_node *reply, long double growth)
{
    long double measure = verdict_measure(reply);
    enum style style = growth > 0 ? STYLE_NOTABLE : STYLE_GOOD;
    if (growth == 0) {
        table_add(table, STYLE_FAINT, text_of("0"));
    } else if (measure > 0) {
        table_addf(table, style, "%+.1Lf%%", 100 * growth / measure);
    } else {
        g_autofree char *amount = profile_reply_format(reply, growth);
        table_addf(table, style, "%s%s", growth > 0 ? "+" : "", amount);
    }
}

static void render_table(const struct comparison *comparison, GString *out)
{
    static const struct table_column columns[] = {
        {"BASE SELF", true, 0}, {"SELF", true, 0},   {"CHANGE", true, 0},   {"BASE TOTAL", true, 0},
        {"TOTAL", true, 0},     {"CHANGE", true, 0}, {"FUNCTION", false, 0}};
    const struct json_node *reply = comparison->reply;
    struct table *table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    table_add_titles(table);
    for (guint i = 0; i < comparison->shown->len; i++) {
        const struct json_node *function = comparison->shown->pdata[i];
        profile_reply_add_value(table, reply, profile_reply_value(function, "base_self"));
        profile_reply_add_value(table, reply, profile_reply_value(function, "self"));
        add_change(table, reply, verdict_growth(function, "self"));
        profile_reply_add_value(table, reply, profile_reply_value(function, "base_total"));
        profile_reply_add_value(table, reply, profile_reply_value(function, "total"));
        add_change(table, reply, verdict_growth(function, "total"));
        table_add(table,
                  verdict_blames(&comparison->rule, reply, function) ? STYLE_ALARM : STYLE_PLAIN,
                  profile_reply_text(function, "name"));
    }
    table_render(table, out);
    table_free(table);
}

static void render_lines(const struct comparison *comparison, GString *out)
{
    for (guint i = 0; i < comparison->shown->len; i++) {
        const struct json_node *function = comparison->shown->pdata[i];
        bool is_blamed = verdict_blames(&comparison->rule, comparison->reply, function);
        json_node_append(function, out);
        if (comparison->rule.has_limit) {
            g_string_insert(out, (gssize)out->len - 1,
                            is_blamed ? ",\"regressed\":true" : ",\"regressed\":false");
        }
        g_string_append_c(out, '\n');
    }
}

static void note_totals(const struct json_node *reply)
{
    const struct json_node *base = json_node_member(reply, "base");
    uint64_t samples = reply_count(reply, "samples");
    g_autofree char *total = profile_reply_describe(reply, profile_reply_value(reply, "total"));
    g_autofree char *base_total = profile_reply_describe(reply, profile_reply_value(base, "total"));
    output_note("%s from %s %s sample%s, against %s from %s in the base", total,
                output_format_count(samples).text, profile_reply_text(reply, "type").data,
                output_plural(samples), base_total,
                output_format_count(reply_count(base, "samples")).text);
}

static int print(const struct options *options, struct verdict_rule rule,
                 const struct json_node *reply)
{
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    g_autoptr(GString) out = g_string_new(NULL);
    struct comparison comparison = {rule, reply, shown};
    if (reply_count(reply, "samples") > 0 &&
        reply_count(json_node_member(reply, "base"), "samples") > 0) {
        choose_functions(&comparison, profile_reply_limit(options));
    }
    bool has_table = !options_number(options, FLAG_JSON) && shown->len > 0;
    if (has_table) {
        render_table(&comparison, out);
    } else {
        render_lines(&comparison, out);
    }
    int status = cli_print(out);
    if (has_table) {
        note_totals(reply);
    }
    reply_note_warnings(reply, "");
    return status != CLI_DONE ? status : (int)verdict_pass(&rule, reply);
}

static int run_diff(const struct options *options)
{
    struct error err;
    struct verdict_rule rule;
    if (!verdict_read_rule(options, &rule, &err) || !check_base(options, &err) ||
        !selection_check_range(options, &err)) {
        return cli_fail(options, &err);
    }
    g_autoptr(GString) target = make_target(options, &rule);
    if (target == NULL) {
        return CLI_WRONG_USAGE;
    }
    struct json_tree *tree = json_tree_new(UINT32_MAX);
    struct api *api = api_new(options, &err);
    const struct json_node *reply =
        api != NULL ? reply_fetch(api, target->str, "functions", tree, &err) : NULL;
    int status = reply != NULL ? print(options, rule, reply) : cli_fail(options, &err);
    api_free(api);
    json_tree_free(tree);
    return status;
}

const struct option_command diff_command = {
    .name = "diff",
    .summary = "Compare two profiles, and fail on a regression",
    .arguments = "[FILTER...]",
    .arguments_max = SIZE_MAX,
    .details = "A change is a percentage of the base's total, not of the function's own value.\n"
               "It exits with 3 if the total or a function grew by more than --fail-over, and\n"
               "with 1 if either side has no samples or may have lost some.\n",
    .examples = "tailrace diff version=1.5 --base version=1.4 --fail-over 10%\n"
                "tailrace diff host=web2 --base host=web1 --type alloc --normalize\n"
                "tailrace diff service=shop --from 10m --base-from 70m --base-to 1h\n",
    .options = (const int[]){FLAG_BASE, FLAG_TYPE, FLAG_NORMALIZE, FLAG_FAIL_OVER, FLAG_FROM,
                             FLAG_TO, FLAG_BASE_FROM, FLAG_BASE_TO, FLAG_FUNCTION_LIMIT, FLAG_JSON,
                             CLIENT_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_diff,
};
