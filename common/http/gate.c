/* Who is let in: by the name that they used, by the page that sent them, and by their token. */
#include "common/http/conn.h"

#include "common/base/log.h"

static void challenge(struct http_conn *conn)
{
    http_add_header(conn, "WWW-Authenticate", "Bearer realm=\"Tailrace\"");
    /* This one makes a browser ask for a password, over the page's own form. */
    if (!conn->is_from_script && !conn->session.has_cookie) {
        http_add_header(conn, "WWW-Authenticate", "Basic realm=\"Tailrace\"");
    }
}

bool gate_refuse(struct http_conn *conn, unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    bool lacks_token = status == HTTP_STATUS_UNAUTHORIZED;
    if (lacks_token) {
        challenge(conn);
    }
    conn_refuse(conn, status, lacks_token ? "unauthorized" : "forbidden", message);
    return false;
}

static bool check_host(struct http_conn *conn, const struct caller *caller, enum role role)
{
    const struct http *http = conn->http;
    /* A browser gives every WebSocket an Origin. So this is a collector, by whatever name. */
    bool is_link = role == ROLE_INGEST && http_is_websocket(conn) && caller->origin == NULL;
    return http->takes_any_host || is_link || caller->host == NULL ||
           site_owns_host(http->site, caller->host, http->certificate) ||
           gate_refuse(conn, HTTP_STATUS_FORBIDDEN,
                       "the Host '%.200s' is not known as this server's name; if it is, add it to "
                       "--allow-host",
                       caller->host);
}

/* An image, a script or a frame has no Origin. Following a link is fine. */
static bool is_embedded_elsewhere(const struct caller *caller)
{
    return caller->fetch_site != NULL && strcmp(caller->fetch_site, "same-origin") != 0 &&
           strcmp(caller->fetch_site, "none") != 0 &&
           g_strcmp0(caller->fetch_dest, "document") != 0;
}

static bool check_origin(struct http_conn *conn, const struct caller *caller, enum origin_kind kind)
{
    if (kind == ORIGIN_FOREIGN) {
        return gate_refuse(conn, HTTP_STATUS_FORBIDDEN,
                           "the Origin '%.200s' is another site; to let its pages in, add it to "
                           "--allow-origin",
                           caller->origin);
    }
    return caller->origin != NULL || !is_embedded_elsewhere(caller) ||
           gate_refuse(conn, HTTP_STATUS_FORBIDDEN, "a page of another site may not embed this");
}

static const char *explain_no_token(const struct session *session)
{
    if (!session->rests_on_cookie) {
        return "a token is needed; send 'Authorization: Bearer TOKEN', or the token as a Basic "
               "password";
    }
    return session->is_own_page
               ? "the sign-in has expired, or its token has been withdrawn; sign in again"
               : "a token is needed; the cookie counts only from the server's own pages";
}

static bool check_token(struct http_conn *conn, enum role role)
{
    conn->role = role;
    enum verdict verdict = tokens_judge(conn->http->tokens, conn->token_digest, role);
    /* Also for a visitor, who could otherwise try tokens unseen. */
    if (verdict == VERDICT_WRONG_TOKEN) {
        log_warn("refused a wrong token from %s", conn->peer);
    }
    if (role == ROLE_VISITOR) {
        return true;
    }
    switch (verdict) {
    case VERDICT_NO_TOKEN:
        return gate_refuse(conn, HTTP_STATUS_UNAUTHORIZED, "%s", explain_no_token(&conn->session));
    case VERDICT_WRONG_TOKEN:
        return gate_refuse(conn, HTTP_STATUS_UNAUTHORIZED,
                           "the token is wrong, or has been withdrawn");
    case VERDICT_WRONG_ROLE:
        return gate_refuse(conn, HTTP_STATUS_FORBIDDEN, "the token lacks the role %s",
                           role_name(role));
    default:
        return true;
    }
}

/* A browser asks first, with no token, whether a page may send one. */
static void answer_preflight(struct http_conn *conn)
{
    http_add_header(conn, "Access-Control-Allow-Methods", "GET, HEAD, POST, DELETE");
    http_add_header(conn, "Access-Control-Allow-Headers", "Authorization, *");
    http_add_header(conn, "Access-Control-Allow-Private-Network", "true");
    http_add_header(conn, "Access-Control-Max-Age", "600");
    http_reply(conn, "text/plain", g_string_new(NULL));
}

bool gate_admit(struct http_conn *conn, const struct caller *caller, enum role role)
{
    const struct http *http = conn->http;
    enum origin_kind kind =
        caller->origin == NULL
            ? ORIGIN_OWN
            : site_judge_origin(http->site, caller->origin, caller->host, http->tls != NULL);
    if (kind == ORIGIN_ALLOWED) {
        conn->allowed_origin = g_strdup(caller->origin);
    }
    if (role == ROLE_ANYONE) {
        return true;
    }
    if (!check_host(conn, caller, role) || !check_origin(conn, caller, kind)) {
        return false;
    }
    if (kind == ORIGIN_ALLOWED && caller->is_options) {
        answer_preflight(conn);
        return false;
    }
    conn->is_from_script = g_strcmp0(caller->requested_with, "fetch") == 0 ||
                           (http_is_websocket(conn) && caller->origin != NULL);
    session_read(conn, caller);
    return http->tokens == NULL || check_token(conn, role);
}

void http_add_own_host(struct http *http, const char *name)
{
    site_add_host(http->site, name);
}

bool http_has_role(const struct http_conn *conn, enum role role)
{
    return conn->http->tokens == NULL ||
           tokens_judge(conn->http->tokens, conn->token_digest, role) == VERDICT_ALLOWED;
}

bool http_has_tokens(const struct http_conn *conn)
{
    return conn->http->tokens != NULL;
}

unsigned gate_drop_withdrawn(struct http *http)
{
    unsigned count = 0;
    for (GList *place = http->conns.head; place != NULL; place = place->next) {
        struct http_conn *conn = place->data;
        if (!conn->is_broken && conn->token_digest != NULL && conn->role != ROLE_VISITOR &&
            tokens_judge(http->tokens, conn->token_digest, conn->role) != VERDICT_ALLOWED) {
            conn_drop(conn);
            count++;
        }
    }
    return count;
}
