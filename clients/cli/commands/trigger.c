/* `tailrace trigger add|remove|list`. The server judges the settings. */
#include "clients/cli/client/definition.h"
#include "clients/cli/client/selection.h"
#include "clients/cli/output/output.h"

#define OTHER_SETTINGS FLAG_WHERE, FLAG_BEFORE, FLAG_AFTER, FLAG_COOLDOWN, FLAG_WEBHOOK

static int write_settings(struct json *json, const struct options *options, const char *when)
{
    if (*when == '\0') {
        output_note("a trigger needs a filter of the events that fire it: --when 'dur>1s'");
        return CLI_WRONG_USAGE;
    }
    json_string(json, "when", when);
    definition_write_flags(json, options, (const enum flag[]){OTHER_SETTINGS, FLAG_END});
    g_autofree char *checked = selection_check_filter(when);
    return checked != NULL && definition_check_where(options) ? CLI_DONE : CLI_WRONG_USAGE;
}

static void note_added(const struct options *options, const struct api *api, const char *name)
{
    (void)options;
    (void)api;
    output_note("saved the trigger %s; 'tailrace snapshot list' shows what it takes", name);
}

static const struct table_column columns[] = {
    {"NAME", false, 0},  {"BEFORE", false, 0}, {"AFTER", false, 0},  {"COOLDOWN", false, 0},
    {"FIRED", false, 0}, {"WHEN", false, 40},  {"WHERE", false, 30}, {"WEBHOOK", false, 0},
};

static void add_row(struct table *table, const struct json_node *trigger,
                    const struct json_node *reply)
{
    const char *name = reply_text(trigger, "name");
    table_add(table, STYLE_PLAIN, text_of(name));
    definition_add_cell(table, json_node_member(trigger, "before"), "30s");
    definition_add_cell(table, json_node_member(trigger, "after"), "5s");
    definition_add_cell(table, json_node_member(trigger, "cooldown"), "1m");
    definition_add_time(table, json_node_member(json_node_member(reply, "fired"), name), "never");
    definition_add_cell(table, json_node_member(trigger, "when"), "-");
    definition_add_cell(table, json_node_member(trigger, "where"), "all");
    definition_add_cell(table, json_node_member(trigger, "webhook"), "-");
}

static const struct definition_kind triggers = {
    .noun = "trigger",
    .add_verb = "add",
    .remove_verb = "remove",
    .settings = (const enum flag[]){FLAG_WHEN, OTHER_SETTINGS, FLAG_END},
    .filter = FLAG_WHEN,
    .write = write_settings,
    .note_added = note_added,
    .columns = columns,
    .column_count = G_N_ELEMENTS(columns),
    .add_row = add_row,
};

static int run_trigger(const struct options *options)
{
    return definition_run(&triggers, options);
}

const struct option_command trigger_command = {
    .name = "trigger",
    .summary = "Take a snapshot whenever an event on any host matches a filter",
    .arguments = "add NAME [FILTER...] | remove NAME | list",
    .arguments_min = 1,
    .arguments_max = SIZE_MAX,
    .details = "The window runs from --before the event's start to --after its end. A dur> term\n"
               "also matches a span that is still open. Adding a name again replaces that\n"
               "trigger. Changes need the role admin.\n",
    .examples = "tailrace trigger add slow --when 'name=checkout dur>2s' --where service=shop\n"
                "tailrace trigger add errors 'status>=500' --before 10s --cooldown 5m\n"
                "tailrace trigger list\n",
    .options =
        (const int[]){FLAG_WHEN, OTHER_SETTINGS, FLAG_JSON, CLIENT_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_trigger,
};
