#include "server/definitions/routes.h"

#include "common/base/clock.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "server/definitions/json_body.h"

enum {
    CHANGES_MAX = 128
};

struct change {
    struct definition_routes *routes;
    struct http_conn *conn; /* NULL once the client has left. */
    struct job job;
    char *text;      /* The settings, or the name. */
    GString *answer; /* NULL if it failed. */
    struct error err;
};

bool definition_routes_open_list(void *context, struct http_conn *conn,
                                 struct error *err G_GNUC_UNUSED)
{
    const struct definition_routes *routes = context;
    g_autoptr(GPtrArray) list = definitions_list(routes->definitions);
    Tailrace__Definition **items = (Tailrace__Definition **)list->pdata;
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_open_array(json, definitions_kind(routes->definitions)->plural);
    for (size_t i = 0; i < list->len; i++) {
        json_raw(json, NULL, text_of(items[i]->settings));
    }
    json_close_array(json);
    /* Apart from the settings, so that those can be posted again as they are. */
    json_open_object(json, "created");
    for (size_t i = 0; i < list->len; i++) {
        json_time(json, items[i]->name, items[i]->created_ns);
    }
    json_close_object(json);
    json_close_object(json);
    json_free(json);
    http_reply(conn, HTTP_JSON, g_string_append_c(body, '\n'));
    return true;
}

static void put(void *context, struct bench *bench G_GNUC_UNUSED)
{
    struct change *change = context;
    if (definitions_put(change->routes->definitions, change->text, clock_wall_ns(), &change->err)) {
        change->answer = g_string_append_c(g_string_new(change->text), '\n');
    }
}

static void remove_named(void *context, struct bench *bench G_GNUC_UNUSED)
{
    struct change *change = context;
    if (definitions_remove(change->routes->definitions, change->text, &change->err)) {
        change->answer = g_string_new("{\"deleted\":");
        json_append_string(change->answer, text_of(change->text));
        g_string_append(change->answer, "}\n");
    }
}

static void finish(void *context)
{
    struct change *change = context;
    g_autoptr(GString) answer = change->answer;
    if (answer == NULL && change->err.code == ERROR_IO) {
        log_warn("%s", change->err.message);
    }
    if (change->conn != NULL && answer != NULL) {
        http_reply(change->conn, HTTP_JSON, g_steal_pointer(&answer));
    } else if (change->conn != NULL) {
        http_reply_error(change->conn, &change->err);
    }
    change->routes->count--;
    g_free(change->text);
    g_free(change);
}

static void on_closed(void *state)
{
    struct change *change = state;
    change->conn = NULL;
}

static bool submit(struct definition_routes *routes, struct http_conn *conn,
                   void (*work)(void *context, struct bench *bench), const char *text,
                   struct error *err)
{
    static const struct http_handler handler = {.closed = on_closed};
    if (routes->count >= CHANGES_MAX) {
        return error_set(err, ERROR_BUSY, "%d changes are under way; try again shortly",
                         CHANGES_MAX);
    }
    struct change *change = g_new(struct change, 1);
    *change = (struct change){
        .routes = routes,
        .conn = conn,
        .job = {work, {.run = finish, .context = change}},
        .text = g_strdup(text),
    };
    routes->count++;
    http_attach(conn, &handler, change);
    workers_submit(routes->workers, &change->job);
    return true;
}

static bool take_settings(void *context, struct http_conn *conn, const struct json_node *object,
                          struct error *err)
{
    g_autoptr(GString) settings = g_string_new(NULL);
    json_node_append(object, settings);
    return submit(context, conn, put, settings->str, err);
}

bool definition_routes_open_post(void *context, struct http_conn *conn,
                                 struct error *err G_GNUC_UNUSED)
{
    json_body_read(conn, take_settings, context);
    return true;
}

bool definition_routes_open_delete(void *context, struct http_conn *conn, struct error *err)
{
    return submit(context, conn, remove_named, http_parameter(conn, "name"), err);
}
