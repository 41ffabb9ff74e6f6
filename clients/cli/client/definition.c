#include "clients/cli/client/definition.h"

#include "clients/cli/client/selection.h"
#include "clients/cli/output/output.h"
#include "common/filter/where.h"

static void write_list(struct json *json, const char *key, const char *list)
{
    g_auto(GStrv) items = g_strsplit(list, ",", -1);
    json_open_array(json, key);
    for (char **item = items; *item != NULL; item++) {
        if (*g_strstrip(*item) != '\0') {
            json_string(json, NULL, *item);
        }
    }
    json_close_array(json);
}

void definition_write_flags(struct json *json, const struct options *options,
                            const enum flag *flags)
{
    for (; *flags != FLAG_END; flags++) {
        const char *text = options_text(options, *flags);
        g_autofree char *key = g_strdelimit(g_strdup(cli_flags[*flags].name), "-", '_');
        if (text != NULL && cli_flags[*flags].type == OPTION_LIST) {
            write_list(json, key, text);
        } else if (text != NULL) {
            json_string(json, key, text);
        }
    }
}

bool definition_check_where(const struct options *options)
{
    const char *source = options_text(options, FLAG_WHERE);
    struct error ignored;
    struct where *where = where_parse(source, &ignored);
    if (where != NULL) {
        where_free(where);
        return true;
    }
    g_autofree char *filter = selection_check_filter(source);
    return filter != NULL;
}

void definition_add_cell(struct table *table, const struct json_node *node, const char *absent)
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

void definition_add_time(struct table *table, const struct json_node *node, const char *absent)
{
    if (node != NULL && node->type == JSON_STRING) {
        table_addf(table, STYLE_PLAIN, "%.*sZ", (int)strcspn(node->text.data, ".Z"),
                   node->text.data);
    } else {
        table_add(table, STYLE_FAINT, text_of(absent));
    }
}

static GString *new_route(const struct definition_kind *kind)
{
    GString *route = g_string_new(NULL);
    g_string_printf(route, "/api/v1/%ss", kind->noun);
    return route;
}

static int write_request(const struct definition_kind *kind, const struct options *options,
                         char **words, GString *out)
{
    const char *flagged = kind->filter != FLAG_END ? options_text(options, kind->filter) : NULL;
    g_autofree char *joined = g_strjoinv(" ", words + 1);
    struct json *json = json_new(out);
    json_open_object(json, NULL);
    json_string(json, "name", words[0]);
    int status = kind->write(json, options, flagged != NULL ? flagged : joined);
    json_close_object(json);
    json_free(json);
    return status;
}

static int add(const struct definition_kind *kind, const struct options *options, struct api *api,
               char **words)
{
    g_autoptr(GString) request = g_string_new(NULL);
    int status = write_request(kind, options, words, request);
    if (status != CLI_DONE) {
        return status;
    }
    g_autoptr(GString) route = new_route(kind);
    g_autoptr(GString) answer = g_string_new(NULL);
    struct error err;
    if (!api_send(api, "POST", route->str, request->str, answer, &err)) {
        return cli_fail(options, &err);
    }
    if (options_number(options, FLAG_JSON)) {
        return cli_print(answer);
    }
    kind->note_added(options, api, words[0]);
    return CLI_DONE;
}

static int remove_named(const struct definition_kind *kind, const struct options *options,
                        struct api *api, const char *name)
{
    struct error err;
    /* The server decodes the path before it routes, so these would lead to another route. */
    if (*name == '\0' || *name == '.' || strchr(name, '/') != NULL) {
        error_set(&err, ERROR_INVALID, "'%.100s' is not a %s's name", name, kind->noun);
        return cli_fail(options, &err);
    }
    g_autoptr(GString) target = g_string_append_c(new_route(kind), '/');
    g_string_append_uri_escaped(target, name, NULL, false);
    g_autoptr(GString) answer = g_string_new(NULL);
    if (!api_send(api, "DELETE", target->str, "", answer, &err)) {
        return cli_fail(options, &err);
    }
    return options_number(options, FLAG_JSON) ? cli_print(answer) : CLI_DONE;
}

static void render(const struct definition_kind *kind, const struct json_node *items,
                   const struct json_node *reply, GString *out)
{
    struct table *table = table_new(kind->columns, kind->column_count, output_has_colour());
    table_add_titles(table);
    for (const struct json_node *item = NULL; (item = json_node_next(items, item)) != NULL;) {
        kind->add_row(table, item, reply);
    }
    table_render(table, out);
    table_free(table);
}

int definition_list(const struct definition_kind *kind, const struct options *options,
                    struct api *api)
{
    g_autoptr(GString) route = new_route(kind);
    const char *plural = strrchr(route->str, '/') + 1;
    struct error err;
    struct json_tree *tree = json_tree_new(UINT32_MAX);
    const struct json_node *reply = reply_fetch(api, route->str, plural, tree, &err);
    const struct json_node *items = json_node_member(reply, plural);
    g_autoptr(GString) out = g_string_new(NULL);
    if (items != NULL && options_number(options, FLAG_JSON)) {
        reply_append_lines(items, out);
    } else if (items != NULL && json_node_next(items, NULL) == NULL) {
        output_note("there are no %s", plural);
    } else if (items != NULL) {
        render(kind, items, reply, out);
    }
    json_tree_free(tree);
    return items != NULL ? cli_print(out) : cli_fail(options, &err);
}

static bool check_usage(const struct definition_kind *kind, const struct options *options,
                        char **words, struct error *err)
{
    unsigned count = g_strv_length(words);
    bool is_adding = strcmp(words[0], kind->add_verb) == 0;
    if (is_adding && count == 2) {
        return true;
    }
    if (is_adding && count > 2 && kind->filter != FLAG_END) {
        return options_text(options, kind->filter) == NULL ||
               error_set(err, ERROR_INVALID, "give the filter once: as words, or with --%s",
                         cli_flags[kind->filter].name);
    }
    if (!(strcmp(words[0], kind->remove_verb) == 0 && count == 2) &&
        !(strcmp(words[0], "list") == 0 && count == 1)) {
        return error_set(err, ERROR_INVALID, "write '%s %s NAME', '%s %s NAME' or '%s list'",
                         kind->noun, kind->add_verb, kind->noun, kind->remove_verb, kind->noun);
    }
    const char *given = cli_find_given(options, kind->settings);
    return given == NULL || error_set(err, ERROR_INVALID, "--%s is only for '%s %s'", given,
                                      kind->noun, kind->add_verb);
}

int definition_run(const struct definition_kind *kind, const struct options *options)
{
    char **words = options_arguments(options);
    struct error err;
    struct api *api = check_usage(kind, options, words, &err) ? api_new(options, &err) : NULL;
    int status = CLI_DONE;
    if (api == NULL) {
        status = cli_fail(options, &err);
    } else if (strcmp(words[0], kind->add_verb) == 0) {
        status = add(kind, options, api, words + 1);
    } else if (strcmp(words[0], kind->remove_verb) == 0) {
        status = remove_named(kind, options, api, words[1]);
    } else {
        status = definition_list(kind, options, api);
    }
    api_free(api);
    return status;
}
