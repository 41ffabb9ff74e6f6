#include "clients/cli/cli.h"

#include "clients/cli/client/api.h"
#include "clients/cli/client/reply.h"
#include "clients/cli/client/selection.h"
#include "clients/cli/commands/stats_table.h"
#include "clients/cli/output/output.h"

#include <inttypes.h>

enum {
    GROUPS_DEFAULT = 10000,
    GROUPS_MAX = 250000, /* The server has no more. */
};

static bool has_steps(const struct options *options)
{
    return options_text(options, FLAG_STEP) != NULL;
}

static GString *make_target(const struct options *options, const char *filter)
{
    int64_t limit = options_number(options, FLAG_GROUP_LIMIT);
    /* A series without its smallest buckets would look whole, and mislead. */
    if (options_text(options, FLAG_GROUP_LIMIT) == NULL && !has_steps(options)) {
        limit = GROUPS_DEFAULT;
    }
    g_autofree char *groups =
        g_strdup_printf("%" PRId64, limit > 0 && limit < GROUPS_MAX ? limit : GROUPS_MAX);
    GString *target = g_string_new("/api/v1/stats");
    api_add_parameter(target, "q", filter);
    selection_add_range(target, options);
    api_add_parameter(target, "by", options_text(options, FLAG_BY));
    api_add_parameter(target, "step", options_text(options, FLAG_STEP));
    api_add_parameter(target, "limit", groups);
    /* Nobody asked for the default, so it must draw no warning from events that lack it. */
    const char *of = options_text(options, FLAG_OF);
    api_add_parameter(target, "of", strcmp(of, "dur") != 0 ? of : NULL);
    return target;
}

static bool measures_durations(const struct options *options)
{
    g_autofree char *of = g_strstrip(g_strdup(options_text(options, FLAG_OF)));
    return *of == '\0' || strcmp(of, "dur") == 0;
}

static int print(const struct options *options, const struct json_node *reply)
{
    const struct json_node *groups = json_node_member(reply, "groups");
    const struct json_node *largest = json_node_next(groups, NULL);
    g_autoptr(GString) out = g_string_new(NULL);
    if (options_number(options, FLAG_JSON)) {
        reply_append_lines(groups, out);
    } else if (largest != NULL) {
        stats_table_render(groups, measures_durations(options) ? "nanoseconds" : NULL, out);
    }
    int status = cli_print(out);

    uint64_t more = reply_count(reply, "more");
    if (reply_count(largest, "count") == 0) {
        output_note("no events match");
    } else if (more > 0) {
        output_note("%s more group%s left out%s; raise --limit, or give 0 for all",
                    output_format_count(more).text, more == 1 ? " is" : "s are",
                    has_steps(options) ? ", so the series has holes" : "");
    }
    reply_note_warnings(reply, "");
    output_note_losses(reply_count(reply, "lost"));
    return status;
}

static int run_stats(const struct options *options)
{
    g_autofree char *filter = selection_filter(options);
    if (filter == NULL) {
        return CLI_WRONG_USAGE;
    }
    struct error err;
    g_autoptr(GString) target = make_target(options, filter);
    struct json_tree *tree = json_tree_new(UINT32_MAX);
    struct api *api = api_new(options, &err);
    const struct json_node *reply = NULL;
    if (api != NULL && selection_check_range(options, &err)) {
        reply = reply_fetch(api, target->str, "groups", tree, &err);
    }
    int status = reply != NULL ? print(options, reply) : cli_fail(options, &err);
    api_free(api);
    json_tree_free(tree);
    return status;
}

const struct option_command stats_command = {
    .name = "stats",
    .summary = "Count stored events and measure them, in groups",
    .arguments = "[FILTER...]",
    .arguments_max = SIZE_MAX,
    .details = "For each group it prints the count, and the sum, least, greatest and percentiles\n"
               "of one field. Percentiles are within 1%, and with --json the rest is exact.\n",
    .examples = "tailrace stats kind=span --by name --from 1h\n"
                "tailrace stats 'name=\"GET /cart\"' --by host,status --step 1m --from 10m\n"
                "tailrace stats kind=counter --by name --of value\n",
    .options = (const int[]){FLAG_BY, FLAG_OF, FLAG_STEP, FLAG_FROM, FLAG_TO, FLAG_GROUP_LIMIT,
                             FLAG_JSON, CLIENT_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_stats,
};
