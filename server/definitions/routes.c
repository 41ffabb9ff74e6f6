#include "server/definitions/routes.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "server/definitions/json_body.h"

enum {
    CHANGES_MAX = 128
};

struct change {
    struct definitions *definitions;
    char *text; /* The settings, or the name. */
};

static void write_settings(struct json *json, const struct definition_kind *kind,
                           const char *settings, bool shows_secrets)
{
    if (shows_secrets || kind->append_without_secrets == NULL) {
        json_raw(json, NULL, text_of(settings));
        return;
    }
    struct json_tree *tree = json_body_tree_new();
    struct error none;
    g_autoptr(GString) shown = g_string_new(NULL);
    kind->append_without_secrets(json_tree_read(tree, text_of(settings), &none), shown);
    json_raw(json, NULL, text_of(shown->str));
    json_tree_free(tree);
}

static void write_ends(struct json *json, Tailrace__Definition *const *items, size_t count)
{
    json_open_object(json, "ends");
    for (size_t i = 0; i < count; i++) {
        if (items[i]->has_ends_ns) {
            json_time(json, items[i]->name, items[i]->ends_ns);
        }
    }
    json_close_object(json);
}

bool definition_routes_open_list(void *context, struct http_conn *conn, struct error *err)
{
    const struct definition_routes *routes = context;
    if (!barrier_pass_with_board(routes->barrier, conn, err) ||
        !definitions_are_current(routes->definitions, err)) {
        return false;
    }
    const struct definition_kind *kind = definitions_kind(routes->definitions);
    g_autoptr(GPtrArray) list = definitions_list(routes->definitions);
    Tailrace__Definition **items = g_new(Tailrace__Definition *, list->len);
    size_t count = 0;
    int64_t now_ns = clock_wall_ns();
    for (size_t i = 0; i < list->len; i++) {
        if (!definition_has_ended(list->pdata[i], now_ns)) {
            items[count++] = list->pdata[i];
        }
    }
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_open_array(json, kind->plural);
    for (size_t i = 0; i < count; i++) {
        write_settings(json, kind, items[i]->settings, http_has_role(conn, ROLE_ADMIN));
    }
    json_close_array(json);
    /* Apart from the settings, so that those can be posted again as they are. */
    json_open_object(json, "created");
    for (size_t i = 0; i < count; i++) {
        json_time(json, items[i]->name, items[i]->created_ns);
    }
    json_close_object(json);
    if (kind->read_lifetime_ns != NULL) {
        write_ends(json, items, count);
    }
    g_free(items);
    if (routes->write_more != NULL) {
        routes->write_more(routes->more_context, json);
    }
    json_close_object(json);
    json_free(json);
    http_reply(conn, HTTP_JSON, g_string_append_c(body, '\n'));
    return true;
}

static GString *fail(const struct error *err)
{
    if (err->code == ERROR_IO) {
        log_warn("%s", err->message);
    }
    return NULL;
}

static GString *put(void *request, struct error *err)
{
    const struct change *change = request;
    if (!definitions_put(change->definitions, change->text, clock_wall_ns(), err)) {
        return fail(err);
    }
    return g_string_append_c(g_string_new(change->text), '\n');
}

static GString *remove_named(void *request, struct error *err)
{
    const struct change *change = request;
    if (!definitions_remove(change->definitions, change->text, clock_wall_ns(), err)) {
        return fail(err);
    }
    GString *body = g_string_new("{\"deleted\":");
    json_append_string(body, text_of(change->text));
    return g_string_append(body, "}\n");
}

static void change_free(void *request)
{
    struct change *change = request;
    g_free(change->text);
    g_free(change);
}

static bool submit(struct definition_routes *routes, struct http_conn *conn,
                   const struct handoff_kind *kind, const char *text, struct error *err)
{
    if (routes->changes.count >= CHANGES_MAX) {
        return error_set(err, ERROR_BUSY, "%d changes are under way; try again shortly",
                         CHANGES_MAX);
    }
    struct change *change = g_new(struct change, 1);
    *change = (struct change){routes->definitions, g_strdup(text)};
    handoff_submit(&routes->changes, kind, change, conn);
    return true;
}

static bool take_settings(void *context, struct http_conn *conn, const struct json_node *object,
                          struct error *err)
{
    static const struct handoff_kind kind = {put, change_free, .content_type = HTTP_JSON};
    g_autoptr(GString) settings = g_string_new(NULL);
    json_node_append(object, settings);
    return submit(context, conn, &kind, settings->str, err);
}

bool definition_routes_open_post(void *context, struct http_conn *conn,
                                 struct error *err G_GNUC_UNUSED)
{
    json_body_read(conn, take_settings, context);
    return true;
}

bool definition_routes_open_delete(void *context, struct http_conn *conn, struct error *err)
{
    static const struct handoff_kind kind = {remove_named, change_free, .content_type = HTTP_JSON};
    return submit(context, conn, &kind, http_parameter(conn, "name"), err);
}
