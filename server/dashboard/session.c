#include "server/dashboard/session.h"

#include "common/base/clock.h"
#include "common/base/json.h"

static void reply_session(struct http_conn *conn)
{
    static const enum role roles[] = {ROLE_READ, ROLE_ADMIN, ROLE_INGEST};
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_bool(json, "tokens", http_has_tokens(conn));
    json_open_array(json, "roles");
    for (size_t i = 0; i < G_N_ELEMENTS(roles); i++) {
        if (http_has_role(conn, roles[i])) {
            json_string(json, NULL, role_name(roles[i]));
        }
    }
    json_close_array(json);
    json_time(json, "now", clock_wall_ns());
    json_string(json, "version", TAILRACE_VERSION);
    json_close_object(json);
    json_free(json);
    http_reply(conn, HTTP_JSON, g_string_append_c(body, '\n'));
}

bool session_open_get(void *context G_GNUC_UNUSED, struct http_conn *conn,
                      struct error *err G_GNUC_UNUSED)
{
    reply_session(conn);
    return true;
}

bool session_open_post(void *context G_GNUC_UNUSED, struct http_conn *conn,
                       struct error *err G_GNUC_UNUSED)
{
    if (http_sign_in(conn)) {
        reply_session(conn);
    }
    return true;
}

bool session_open_delete(void *context G_GNUC_UNUSED, struct http_conn *conn,
                         struct error *err G_GNUC_UNUSED)
{
    http_sign_out(conn);
    reply_session(conn);
    return true;
}
