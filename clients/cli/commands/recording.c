/* `tailrace recording start|stop|list`. The server judges the settings. */
#include "clients/cli/client/definition.h"
#include "clients/cli/output/output.h"

#define SETTINGS                                                                                   \
    FLAG_WHERE, FLAG_RECORDING_CATEGORIES, FLAG_RECORDING_PROFILE, FLAG_PROVIDERS,                 \
        FLAG_RECORDING_SAMPLE_EVERY, FLAG_RECORDING_MODE, FLAG_FOR

static const enum flag settings[] = {SETTINGS, FLAG_END};

static int write_settings(struct json *json, const struct options *options, const char *filter)
{
    (void)filter;
    definition_write_flags(json, options, settings);
    return definition_check_where(options) ? CLI_DONE : CLI_WRONG_USAGE;
}

static void note_started(const struct options *options, const struct api *api, const char *name)
{
    (void)api;
    if (options_number(options, FLAG_FOR) > 0) {
        output_note("started the recording; it ends in %s", options_text(options, FLAG_FOR));
    } else {
        output_note("started the recording; it runs until 'tailrace recording stop %s'", name);
    }
}

static const struct table_column columns[] = {
    {"NAME", false, 0},     {"MODE", false, 0},     {"CATEGORIES", false, 30},
    {"PROFILE", false, 30}, {"INTERVAL", false, 0}, {"PROVIDERS", false, 30},
    {"ENDS", false, 0},     {"WHERE", false, 0},
};

static bool is_given(const struct json_node *member)
{
    return member != NULL && member->type != JSON_NULL;
}

static void add_row(struct table *table, const struct json_node *recording,
                    const struct json_node *reply)
{
    const struct json_node *categories = json_node_member(recording, "categories");
    const struct json_node *profile = json_node_member(recording, "profile");
    const char *name = reply_text(recording, "name");
    table_add(table, STYLE_PLAIN, text_of(name));
    definition_add_cell(table, json_node_member(recording, "mode"), "stream");
    definition_add_cell(table, categories,
                        is_given(categories) || is_given(profile) ? "none" : "all");
    definition_add_cell(table, profile, "none");
    definition_add_cell(table, json_node_member(recording, "sample_every"), "10ms");
    definition_add_cell(table, json_node_member(recording, "providers"), "-");
    definition_add_time(table, json_node_member(json_node_member(reply, "ends"), name), "never");
    definition_add_cell(table, json_node_member(recording, "where"), "all");
}

static const struct definition_kind recordings = {
    .noun = "recording",
    .add_verb = "start",
    .remove_verb = "stop",
    .settings = settings,
    .write = write_settings,
    .note_added = note_started,
    .columns = columns,
    .column_count = G_N_ELEMENTS(columns),
    .add_row = add_row,
};

static int run_recording(const struct options *options)
{
    return definition_run(&recordings, options);
}

const struct option_command recording_command = {
    .name = "recording",
    .summary = "Turn categories and profilers on in running programs, on every host",
    .arguments = "start NAME | stop NAME | list",
    .arguments_min = 1,
    .arguments_max = SIZE_MAX,
    .details =
        "A recording adds to what the collectors' flags and other recordings want. Starting\n"
        "a name again replaces that recording. Its settings come only from these flags,\n"
        "never from variables or the config file. Changes need the role admin.\n",
    .examples = "tailrace recording start hot --where service=shop --profile cpu --for 10m\n"
                "tailrace recording start detail --categories db,cache --mode flight\n"
                "tailrace recording stop detail\n",
    .options = (const int[]){SETTINGS, FLAG_JSON, CLIENT_FLAGS, FLAG_CONFIG, FLAG_END},
    .run = run_recording,
};
