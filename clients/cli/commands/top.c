#include "clients/cli/cli.h"

#include "clients/cli/client/profile_reply.h"
#include "clients/cli/client/selection.h"
#include "clients/cli/output/output.h"
#include "proto/pool_profile.h"

#include <math.h>

enum {
    /* Below a twentieth of the profile, a missing name is not worth a line. */
    NOTABLE_SHARE_DIVISOR = 20
};

/* Choosing. */

static bool read_sort(const struct options *options, bool *is_by_total, struct error *err)
{
    const char *column = options_text(options, FLAG_FUNCTION_SORT);
    *is_by_total = g_ascii_strcasecmp(column, "total") == 0;
    return *is_by_total || g_ascii_strcasecmp(column, "self") == 0 ||
           error_set(err, ERROR_INVALID, "--sort: '%.100s' is not self or total", column);
}

static int compare_totals(const void *a, const void *b)
{
    long double left = fabsl(profile_reply_value(*(const struct json_node *const *)a, "total"));
    long double right = fabsl(profile_reply_value(*(const struct json_node *const *)b, "total"));
    return (left < right) - (left > right);
}

/* The server's order is by `self`, which the stable sort keeps among equal totals. */
static GPtrArray *list_functions(const struct json_node *reply, bool is_by_total)
{
    GPtrArray *listed = g_ptr_array_new();
    const struct json_node *functions = json_node_member(reply, "functions");
    for (const struct json_node *at = NULL; (at = json_node_next(functions, at)) != NULL;) {
        g_ptr_array_add(listed, (void *)at);
    }
    if (is_by_total) {
        g_ptr_array_sort(listed, compare_totals);
    }
    return listed;
}

/* Showing. */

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

static void render_table(const struct json_node *reply, const GPtrArray *shown, GString *out)
{
    static const struct table_column columns[] = {{"SELF", true, 0},
                                                  {"SELF%", true, 0},
                                                  {"TOTAL", true, 0},
                                                  {"TOTAL%", true, 0},
                                                  {"FUNCTION", false, 0}};
    struct table *table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    table_add_titles(table);
    for (guint i = 0; i < shown->len; i++) {
        const struct json_node *at = shown->pdata[i];
        add_share(table, reply, profile_reply_value(at, "self"));
        add_share(table, reply, profile_reply_value(at, "total"));
        table_add(table, STYLE_PLAIN, profile_reply_text(at, "name"));
    }
    table_render(table, out);
    table_free(table);
}

static void render_lines(const GPtrArray *shown, GString *out)
{
    for (guint i = 0; i < shown->len; i++) {
        json_node_append(shown->pdata[i], out);
        g_string_append_c(out, '\n');
    }
}

static void note_total(const struct json_node *reply, uint64_t more)
{
    uint64_t samples = reply_count(reply, "samples");
    g_autofree char *total = profile_reply_describe(reply, profile_reply_value(reply, "total"));
    g_autofree char *rest = g_strdup_printf("; --limit 0 shows %s more function%s",
                                            output_format_count(more).text, output_plural(more));
    output_note("%s in all, from %s %s sample%s%s", total, output_format_count(samples).text,
                profile_reply_text(reply, "type").data, output_plural(samples),
                more > 0 ? rest : "");
}

/* Of the first hot function that reads MODULE+0xOFFSET. Other tools write FUNCTION+0xOFFSET. */
static void note_missing_names(const struct json_node *reply, const GPtrArray *shown)
{
    struct text type = profile_reply_text(reply, "type");
    if (pool_profiler_named(type.data, type.size) == POOL_PROFILERS) {
        return;
    }
    long double notable = profile_reply_value(reply, "total") / NOTABLE_SHARE_DIVISOR;
    for (guint i = 0; i < shown->len; i++) {
        const char *name = reply_text(shown->pdata[i], "name");
        const char *offset = g_strrstr(name, "+0x");
        if (offset != NULL && profile_reply_value(shown->pdata[i], "self") > notable) {
            output_note("%.*s lacks names; for later samples, install its debug symbols on that "
                        "host, or give the collector DEBUGINFOD_URLS",
                        (int)(offset - name), name);
            return;
        }
    }
}

static int print(const struct options *options, const struct json_node *reply, bool is_by_total)
{
    g_autoptr(GPtrArray) shown = list_functions(reply, is_by_total);
    size_t count = MIN(shown->len, profile_reply_limit(options));
    uint64_t more = reply_count(reply, "more") + shown->len - count;
    g_ptr_array_set_size(shown, (int)count);
    bool is_json = options_number(options, FLAG_JSON);
    g_autoptr(GString) out = g_string_new(NULL);
    if (is_json) {
        render_lines(shown, out);
    } else if (count > 0) {
        render_table(reply, shown, out);
    }
    int status = cli_print(out);
    if (!is_json && reply_count(reply, "samples") > 0) {
        note_total(reply, more);
        note_missing_names(reply, shown);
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
    bool is_by_total = false;
    if (!read_sort(options, &is_by_total, &err)) {
        return cli_fail(options, &err);
    }
    size_t limit = is_by_total ? PROFILE_FUNCTIONS_MAX : profile_reply_limit(options);
    g_autoptr(GString) target = profile_reply_target(options, filter, limit);
    struct json_tree *tree = json_tree_new(UINT32_MAX);
    struct api *api = api_new(options, &err);
    const struct json_node *reply = NULL;
    if (api != NULL && selection_check_range(options, &err)) {
        reply = reply_fetch(api, target->str, "functions", tree, &err);
    }
    int status = reply != NULL ? print(options, reply, is_by_total) : cli_fail(options, &err);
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
                "tailrace top service=shop --sort total\n"
                "tailrace top --type contention 'spans=\"GET /cart\"'\n"
                "tailrace top --type heap --from 1h --limit 5\n",
    .options = (const int[]){FLAG_TYPE, FLAG_FROM, FLAG_TO, FLAG_FUNCTION_SORT, FLAG_FUNCTION_LIMIT,
                             FLAG_JSON, CLIENT_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_top,
};
