#include "clients/cli/cli.h"

#include "clients/cli/client/profile_reply.h"
#include "clients/cli/client/selection.h"
#include "clients/cli/output/output.h"

static void add_share(struct table *table, const struct json_node *reply, long double value)
{
    long double total = profile_reply_value(reply, "total");
    profile_reply_add_value(table, reply, value);
    /* A heap that did not grow has no shares. */
    if (total > 0) {
        table_addf(table, value == 0 ? STYLE_FAINT : STYLE_NUMBER, "%.1Lf%%", 100 * value / total);
    } else {
        table_add(table, STYLE_FAINT, text_of("-"));
    }
}

static void render(const struct json_node *reply, GString *out)
{
    static const struct table_column columns[] = {{"SELF", true, 0},
                                                  {"SELF%", true, 0},
                                                  {"TOTAL", true, 0},
                                                  {"TOTAL%", true, 0},
                                                  {"FUNCTION", false, 0}};
    struct table *table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    table_add_titles(table);
    const struct json_node *functions = reply_member(reply, "functions");
    for (const struct json_node *at = NULL; (at = json_node_next(functions, at)) != NULL;) {
        add_share(table, reply, profile_reply_value(at, "self"));
        add_share(table, reply, profile_reply_value(at, "total"));
        table_add(table, STYLE_PLAIN, profile_reply_text(at, "name"));
    }
    table_render(table, out);
    table_free(table);
}

static void note_total(const struct json_node *reply)
{
    uint64_t samples = reply_count(reply, "samples");
    uint64_t more = reply_count(reply, "more");
    g_autofree char *total = profile_reply_describe(reply, profile_reply_value(reply, "total"));
    g_autofree char *rest = g_strdup_printf("; --limit 0 shows %s more function%s",
                                            output_format_count(more).text, output_plural(more));
    output_note("%s in all, from %s %s sample%s%s", total, output_format_count(samples).text,
                profile_reply_text(reply, "type").data, output_plural(samples),
                more > 0 ? rest : "");
}

static int print(const struct options *options, const struct json_node *reply)
{
    const struct json_node *functions = reply_member(reply, "functions");
    bool is_json = options_number(options, FLAG_JSON);
    g_autoptr(GString) out = g_string_new(NULL);
    if (is_json) {
        reply_append_lines(functions, out);
    } else if (json_node_next(functions, NULL) != NULL) {
        render(reply, out);
    }
    int status = cli_print(out);
    if (!is_json && reply_count(reply, "samples") > 0) {
        note_total(reply);
    }
    reply_note_warnings(reply, "");
    output_note_losses(reply_count(reply, "own_lost"));
    return status;
}

static int run_top(const struct options *options)
{
    g_autofree char *filter = selection_filter(options);
    if (filter == NULL) {
        return CLI_WRONG_USAGE;
    }
    struct error err;
    g_autoptr(GString) target = profile_reply_target(options, filter, profile_reply_limit(options));
    struct json_tree *tree = json_tree_new(UINT32_MAX);
    struct api *api = api_new(options, &err);
    const struct json_node *reply = NULL;
    if (api != NULL && selection_check_range(options, &err)) {
        reply = reply_fetch(api, target->str, "functions", tree, &err);
    }
    int status = reply != NULL ? print(options, reply) : cli_fail(options, &err);
    api_free(api);
    json_tree_free(tree);
    return status;
}

const struct option_command top_command = {
    .name = "top",
    .summary = "List the functions with the most CPU time, waits or memory",
    .arguments = "[FILTER...]",
    .arguments_max = SIZE_MAX,
    .details = "SELF is of the samples taken in the function itself, and TOTAL of those taken in\n"
               "it or in what it called. With --json the values are exact.\n",
    .examples = "tailrace top service=shop --from 5m\n"
                "tailrace top --type contention 'spans=\"GET /cart\"'\n"
                "tailrace top --type heap --from 1h --limit 5\n",
    .options = (const int[]){FLAG_TYPE, FLAG_FROM, FLAG_TO, FLAG_FUNCTION_LIMIT, FLAG_JSON,
                             CLIENT_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_top,
};
