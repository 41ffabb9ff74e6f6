#include "clients/cli/commands/snapshot_view.h"

#include "clients/cli/output/output.h"
#include "common/filter/where.h"

static void add_state(struct table *table, const struct json_node *object)
{
    const char *state = reply_text(object, "state");
    table_add(table, strcmp(state, "complete") == 0 ? STYLE_GOOD : STYLE_NOTABLE, text_of(state));
}

static void add_events(struct table *table, const struct json_node *object)
{
    if (json_node_member(object, "events") != NULL) {
        table_add(table, STYLE_PLAIN,
                  text_of(output_format_count(reply_count(object, "events")).text));
    } else {
        table_add(table, STYLE_FAINT, text_of("-"));
    }
}

static void add_cause(struct table *table, const struct json_node *snapshot)
{
    const char *trigger = reply_text(snapshot, "trigger");
    table_addf(table, STYLE_PLAIN, "%s%s%s", reply_text(snapshot, "cause"),
               *trigger != '\0' ? " " : "", trigger);
}

static const struct table_column list_columns[] = {
    {"ID", false, 0},    {"FROM", false, 0},   {"TO", false, 0},       {"STATE", false, 0},
    {"EVENTS", true, 0}, {"CAUSE", false, 40}, {"MISSING", false, 40}, {"WHERE", false, 0},
};

static void add_row(struct table *table, const struct json_node *snapshot,
                    const struct json_node *reply)
{
    (void)reply;
    definition_add_cell(table, json_node_member(snapshot, "id"), "-");
    definition_add_time(table, json_node_member(snapshot, "from"), "-");
    definition_add_time(table, json_node_member(snapshot, "to"), "-");
    add_state(table, snapshot);
    add_events(table, snapshot);
    add_cause(table, snapshot);
    definition_add_cell(table, json_node_member(snapshot, "missing"), "-");
    definition_add_cell(table, json_node_member(snapshot, "where"), "all");
}

const struct definition_kind snapshot_view_list = {
    .noun = "snapshot",
    .columns = list_columns,
    .column_count = G_N_ELEMENTS(list_columns),
    .add_row = add_row,
};

static void append_summary(GString *out, const struct json_node *snapshot)
{
    static const struct table_column columns[2] = {{0}};
    struct table *table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    table_add(table, STYLE_BOLD, text_of("Snapshot"));
    definition_add_cell(table, json_node_member(snapshot, "id"), "-");
    table_add(table, STYLE_BOLD, text_of("State"));
    add_state(table, snapshot);
    table_add(table, STYLE_BOLD, text_of("Cause"));
    add_cause(table, snapshot);
    table_add(table, STYLE_BOLD, text_of("Window"));
    table_addf(table, STYLE_PLAIN, "%s to %s", reply_text(snapshot, "from"),
               reply_text(snapshot, "to"));
    table_add(table, STYLE_BOLD, text_of("Where"));
    definition_add_cell(table, json_node_member(snapshot, "where"), "all");
    table_add(table, STYLE_BOLD, text_of("Events"));
    add_events(table, snapshot);
    const struct json_node *missing = json_node_member(snapshot, "missing");
    if (missing != NULL && json_node_next(missing, NULL) != NULL) {
        table_add(table, STYLE_ALARM, text_of("No answer"));
        definition_add_cell(table, missing, "-");
    }
    table_render(table, out);
    table_free(table);
}

static void append_hosts(GString *out, const struct json_node *hosts)
{
    static const struct table_column columns[] = {
        {"HOST", false, 40}, {"STATE", false, 0}, {"EVENTS", true, 0}, {"COMPLETE FROM", false, 0}};
    if (hosts == NULL || json_node_next(hosts, NULL) == NULL) {
        g_string_append(out, "No host has a part in it.\n");
        return;
    }
    struct table *table = table_new(columns, G_N_ELEMENTS(columns), output_has_colour());
    table_add_titles(table);
    for (const struct json_node *host = NULL; (host = json_node_next(hosts, host)) != NULL;) {
        table_add(table, STYLE_PLACE, text_of(reply_text(host, "host")));
        add_state(table, host);
        add_events(table, host);
        definition_add_cell(table, json_node_member(host, "complete_from"), "-");
    }
    table_render(table, out);
    table_free(table);
}

/* For a shell, quoted only if it has to be. */
static void append_word(GString *out, const char *lead, const char *word)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.:/=";
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append(out, lead);
    text_append_printable(out, text_of(word[strspn(word, plain)] == '\0' ? word : quoted));
}

static void append_export(GString *out, const struct json_node *snapshot, const struct api *api)
{
    g_string_append(out, "To export it: tailrace export");
    struct error ignored;
    struct where *where = where_parse(reply_text(snapshot, "where"), &ignored);
    if (where != NULL && !where_is_everywhere(where)) {
        append_word(out, " ", reply_text(snapshot, "where"));
    }
    where_free(where);
    append_word(out, " --from ", reply_text(snapshot, "from"));
    append_word(out, " --to ", reply_text(snapshot, "to"));
    if (strcmp(api_url(api), cli_flags[FLAG_URL].fallback) != 0) {
        append_word(out, " --url ", api_url(api));
    }
    append_word(out, " -o snapshot-", reply_text(snapshot, "id"));
    g_string_append(out, ".json\n");
}

void snapshot_view_append(GString *out, const struct json_node *snapshot, const struct api *api)
{
    append_summary(out, snapshot);
    g_string_append_c(out, '\n');
    append_hosts(out, json_node_member(snapshot, "hosts"));
    g_string_append_c(out, '\n');
    append_export(out, snapshot, api);
}
