/* A browser's sign-in: when its cookie counts, and the headers that set and clear it. */
#include "common/http/conn.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/http/cookie.h"

enum {
    SESSION_SECONDS = 7 * 24 * 3600
};

static int64_t now_seconds(void)
{
    return clock_wall_ns() / NS_PER_SECOND;
}

/* SameSite does not keep the cookie from a page on another port or a sibling domain, and that
 * page's links and images have no Origin. Browsers send Sec-Fetch-Site only over TLS or to
 * loopback, which leaves Referer elsewhere. */
static bool is_from_own_page(const struct http *http, const struct caller *caller)
{
    bool is_tls = http->tls != NULL;
    if (caller->origin != NULL) {
        return site_judge_origin(http->site, caller->origin, caller->host, is_tls) == ORIGIN_OWN;
    }
    if (caller->fetch_site != NULL) {
        return strcmp(caller->fetch_site, "same-origin") == 0 ||
               strcmp(caller->fetch_site, "none") == 0;
    }
    return caller->referer == NULL ||
           site_owns_page(http->site, caller->referer, caller->host, is_tls);
}

/* Another page of the host may have set a cookie of the same name, so each is tried. */
static const char *find_digest(const struct tokens *tokens, char **values, int64_t at_seconds)
{
    for (char **value = values; *value != NULL; value++) {
        const char *digest = cookie_verify(*value, tokens, at_seconds);
        if (digest != NULL) {
            return digest;
        }
    }
    return NULL;
}

void session_read(struct http_conn *conn, const struct caller *caller)
{
    const struct http *http = conn->http;
    struct session *session = &conn->session;
    session->cookie_name = cookie_name(caller->host);
    session->is_own_page = is_from_own_page(http, caller);
    session->is_https = http->tls != NULL ||
                        (caller->origin != NULL && g_str_has_prefix(caller->origin, "https://"));
    if (http->tokens == NULL) {
        return;
    }
    g_auto(GStrv) values = cookie_values(caller->cookies, session->cookie_name);
    session->has_cookie = values[0] != NULL;
    session->rests_on_cookie = session->has_cookie && caller->authorization == NULL;
    if (!session->rests_on_cookie) {
        conn->token_digest = tokens_digest_header(caller->authorization);
    } else if (session->is_own_page) {
        conn->token_digest = g_strdup(find_digest(http->tokens, values, now_seconds()));
        /* One that was never good may be a guess at a token. */
        if (conn->token_digest == NULL && find_digest(http->tokens, values, 0) == NULL) {
            log_warn("refused a wrong cookie from %s", conn->peer);
        }
    }
}

static void set_cookie(struct http_conn *conn, const char *value, int seconds)
{
    g_autofree char *header = g_strdup_printf(
        "%s=%s; Path=/; Max-Age=%d; HttpOnly; SameSite=Strict%s", conn->session.cookie_name, value,
        seconds, conn->session.is_https ? "; Secure" : "");
    http_add_header(conn, "Set-Cookie", header);
}

bool http_sign_in(struct http_conn *conn)
{
    if (conn->http->tokens == NULL) {
        return true;
    }
    if (conn->session.rests_on_cookie) {
        return gate_refuse(conn, HTTP_STATUS_UNAUTHORIZED,
                           "a cookie cannot renew itself; send 'Authorization: Bearer TOKEN'");
    }
    if (!conn->session.is_own_page) {
        return gate_refuse(conn, HTTP_STATUS_FORBIDDEN,
                           "only the server's own pages can sign in; a proxy must pass on Host "
                           "with its port");
    }
    g_autofree char *value = cookie_make(conn->token_digest, now_seconds() + SESSION_SECONDS);
    set_cookie(conn, value, SESSION_SECONDS);
    return true;
}

void http_sign_out(struct http_conn *conn)
{
    if (conn->session.is_own_page) {
        set_cookie(conn, "", 0);
    }
    if (conn->session.rests_on_cookie) {
        g_clear_pointer(&conn->token_digest, g_free);
    }
}
