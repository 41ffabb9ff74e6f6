/* From a request's line and headers to its route. */
#include "common/http/conn.h"

#include "common/base/log.h"

#include <sys/epoll.h>

enum {
    QUERY_BYTES_MAX = 32 << 10
};

/* The caller frees it. NULL if it is absent. */
static char *copy_header(struct lws *wsi, enum lws_token_indexes token)
{
    int size = lws_hdr_total_length(wsi, token);
    if (size <= 0) {
        return NULL;
    }
    char *value = g_strnfill((size_t)size + 1, '\0');
    (void)lws_hdr_copy(wsi, value, size + 2, token);
    return g_strstrip(value);
}

static char *copy_custom_header(struct lws *wsi, const char *name)
{
    int size = lws_hdr_custom_length(wsi, name, (int)strlen(name));
    if (size <= 0) {
        return NULL;
    }
    char *value = g_strnfill((size_t)size + 1, '\0');
    (void)lws_hdr_custom_copy(wsi, value, size + 2, name, (int)strlen(name));
    return g_strstrip(value);
}

static bool refuse_parameter(const struct http_route *route, const char *name, bool has_value,
                             struct error *err)
{
    g_autofree char *known = g_strjoinv(", ", (char **)route->parameters);
    return error_set(err, ERROR_INVALID, "unknown parameter '%.100s'; %s takes %s%s", name,
                     route->path, known[0] == '\0' ? "none" : known,
                     has_value ? "" : " (in a value, write & as %26 and ; as %3B)");
}

/* Takes `name`, which is followed by the value. */
static bool add_parameter(struct http_conn *conn, const struct http_route *route, char *name,
                          struct error *err)
{
    char *equals = strchr(name, '=');
    if (equals != NULL) {
        *equals = '\0';
    }
    bool is_new = g_hash_table_replace(conn->parameters, name, equals == NULL ? "" : equals + 1);
    if (!g_strv_contains(route->parameters, name) &&
        !g_strv_contains(route->parameters, HTTP_ANY_PARAMETER)) {
        return refuse_parameter(route, name, equals != NULL, err);
    }
    return is_new || error_set(err, ERROR_INVALID, "the parameter '%s' is given twice", name);
}

static bool read_parameters(struct http_conn *conn, struct lws *wsi, const struct http_route *route,
                            struct error *err)
{
    if (route->parameters == NULL) {
        return true;
    }
    int size = lws_hdr_total_length(wsi, WSI_TOKEN_HTTP_URI_ARGS) + 2;
    g_autofree char *pair = g_strnfill(size, '\0');
    for (int i = 0;; i++) {
        int got = lws_hdr_copy_fragment(wsi, pair, size, WSI_TOKEN_HTTP_URI_ARGS, i);
        if (got < 0) {
            return true;
        }
        /* The library turns the nothing after a final ? or & into a slash. */
        bool is_empty = got == 0 || strcmp(pair, "/") == 0;
        if (!is_empty && !add_parameter(conn, route, g_strdup(pair), err)) {
            return false;
        }
    }
}

static bool offers_our_subprotocol(const char *offered)
{
    g_auto(GStrv) names = g_strsplit_set(offered, ", \t", -1);
    return g_strv_contains((const char *const *)names, HTTP_SUBPROTOCOL);
}

static bool check_transport(const struct http_conn *conn, const struct http_route *route,
                            struct error *err)
{
    if (!http_is_websocket(conn)) {
        return route->transports != HTTP_WEBSOCKET ||
               error_set(err, ERROR_INVALID,
                         "%s is a WebSocket, with the subprotocol " HTTP_SUBPROTOCOL, route->path);
    }
    if ((route->transports & HTTP_WEBSOCKET) == 0) {
        return error_set(err, ERROR_INVALID, "%s is not a WebSocket; send a plain request",
                         route->path);
    }
    g_autofree char *offered = copy_header(conn->wsi, WSI_TOKEN_PROTOCOL);
    if (offered == NULL || offers_our_subprotocol(offered)) {
        return true;
    }
    log_warn("refused a WebSocket from %s: it offers '%.100s', and this Tailrace speaks %s",
             conn->peer, offered, HTTP_SUBPROTOCOL);
    return error_set(err, ERROR_INVALID,
                     "unknown subprotocol '%.100s'; offer " HTTP_SUBPROTOCOL " or none", offered);
}

static bool serves_path(const struct http_route *route, const char *path)
{
    size_t fixed = strcspn(route->path, "{");
    if (route->path[fixed] == '\0') {
        return strcmp(route->path, path) == 0;
    }
    return strncmp(route->path, path, fixed) == 0 && path[fixed] != '\0' &&
           strchr(path + fixed, '/') == NULL;
}

/* Borrows the path. */
static void read_path_parameter(struct http_conn *conn, const struct http_route *route, char *path)
{
    const char *brace = strchr(route->path, '{');
    if (brace != NULL) {
        g_hash_table_replace(conn->parameters, g_strndup(brace + 1, strcspn(brace + 1, "}")),
                             path + (brace - route->path));
    }
}

static unsigned transports_of(int method)
{
    switch (method) {
    case LWSHUMETH_GET:
    case LWSHUMETH_HEAD:
        return HTTP_PLAIN | HTTP_WEBSOCKET;
    case LWSHUMETH_POST:
        return HTTP_POST;
    case LWSHUMETH_DELETE:
        return HTTP_DELETE;
    default:
        return 0;
    }
}

static void refuse_method(struct http_conn *conn, const char *path, unsigned transports)
{
    g_autofree char *list =
        g_strconcat((transports & transports_of(LWSHUMETH_GET)) != 0 ? ", GET, HEAD" : "",
                    (transports & HTTP_POST) != 0 ? ", POST" : "",
                    (transports & HTTP_DELETE) != 0 ? ", DELETE" : "", NULL);
    const char *allowed = list + strlen(", ");
    g_autofree char *message = g_strdup_printf("%.200s takes only %s", path, allowed);
    http_add_header(conn, "Allow", allowed);
    conn_refuse(conn, HTTP_STATUS_METHOD_NOT_ALLOWED, "method_not_allowed", message);
}

/* If there is none, `others` has the ways in which that path may be asked. */
static const struct http_route *find_route(const struct http *http, const char *path, int method,
                                           unsigned *others)
{
    for (const struct http_route *route = http->routes; route->path != NULL; route++) {
        if (serves_path(route, path)) {
            if ((route->transports & transports_of(method)) != 0) {
                return route;
            }
            *others |= route->transports;
        }
    }
    return NULL;
}

/* The caller frees it. */
static char *point_to_routes(const struct http *http)
{
    unsigned others = 0;
    if (find_route(http, HTTP_INDEX_PATH, LWSHUMETH_GET, &others) != NULL) {
        return g_strdup("GET " HTTP_INDEX_PATH " lists them");
    }
    GString *hint = g_string_new("this port has");
    for (const struct http_route *route = http->routes; route->path != NULL; route++) {
        g_string_append_printf(hint, "%s %s", route == http->routes ? "" : ",", route->path);
    }
    return g_string_free(hint, FALSE);
}

static void refuse_path(struct http_conn *conn, const char *path)
{
    g_autofree char *hint = point_to_routes(conn->http);
    struct error err;
    error_set(&err, ERROR_NOT_FOUND, "there is no route '%.200s'; %s", path, hint);
    http_reply_error(conn, &err);
}

static bool is_reading(int method)
{
    return method == LWSHUMETH_GET || method == LWSHUMETH_HEAD;
}

static bool looks_like_pprof(struct lws *wsi)
{
    g_autofree char *agent = copy_header(wsi, WSI_TOKEN_HTTP_USER_AGENT);
    g_autofree char *parameters = copy_header(wsi, WSI_TOKEN_HTTP_URI_ARGS);
    return agent != NULL && g_str_has_prefix(agent, "Go-http-client/") && parameters != NULL &&
           strstr(parameters, "format=pprof") != NULL;
}

static bool read_headers(struct http_conn *conn, struct lws *wsi, int method, struct error *err)
{
    g_autofree char *version = copy_header(wsi, WSI_TOKEN_HTTP);
    g_autofree char *length = copy_header(wsi, WSI_TOKEN_HTTP_CONTENT_LENGTH);
    g_autofree char *encoding = copy_header(wsi, WSI_TOKEN_HTTP_TRANSFER_ENCODING);
    g_autofree char *expect = copy_header(wsi, WSI_TOKEN_HTTP_EXPECT);
    conn->is_head = method == LWSHUMETH_HEAD;
    conn->is_post = method == LWSHUMETH_POST;
    conn->is_pprof = looks_like_pprof(wsi);
    conn->is_chunkable = version != NULL && g_ascii_strcasecmp(version, "HTTP/1.0") != 0;
    conn->expects_continue = conn->is_post && conn->is_chunkable && expect != NULL &&
                             g_ascii_strcasecmp(expect, "100-continue") == 0;
    conn->last_event_id = copy_custom_header(wsi, "last-event-id:");
    conn->content_type = copy_header(wsi, WSI_TOKEN_HTTP_CONTENT_TYPE);
    conn->content_encoding = copy_header(wsi, WSI_TOKEN_HTTP_CONTENT_ENCODING);
    if (version == NULL) {
        return error_set(err, ERROR_INVALID, "the request's line must end in HTTP/1.1");
    }
    return body_begin(&conn->upload, length, encoding, err);
}

static bool admit(struct http_conn *conn, struct lws *wsi, int method, enum role role)
{
    g_autofree char *host = copy_header(wsi, WSI_TOKEN_HOST);
    g_autofree char *origin = copy_header(wsi, WSI_TOKEN_ORIGIN);
    g_autofree char *fetch_site = copy_custom_header(wsi, "sec-fetch-site:");
    g_autofree char *fetch_dest = copy_custom_header(wsi, "sec-fetch-dest:");
    g_autofree char *authorization = copy_header(wsi, WSI_TOKEN_HTTP_AUTHORIZATION);
    g_autofree char *referer = copy_header(wsi, WSI_TOKEN_HTTP_REFERER);
    g_autofree char *cookies = copy_header(wsi, WSI_TOKEN_HTTP_COOKIE);
    g_autofree char *requested_with = copy_custom_header(wsi, "x-requested-with:");
    struct caller caller = {.host = host,
                            .origin = origin,
                            .fetch_site = fetch_site,
                            .fetch_dest = fetch_dest,
                            .referer = referer,
                            .authorization = authorization,
                            .cookies = cookies,
                            .requested_with = requested_with,
                            .is_options = method == LWSHUMETH_OPTIONS};
    return gate_admit(conn, &caller, role);
}

static void open_route(struct http_conn *conn, struct lws *wsi, const struct http_route *route,
                       char *path)
{
    conn->parameters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    read_path_parameter(conn, route, path);
    struct error err;
    bool is_open = check_transport(conn, route, &err) && read_parameters(conn, wsi, route, &err) &&
                   route->open(route->context, conn, &err);
    if (!is_open && !conn->is_put_off) {
        http_reply_error(conn, &err);
    }
    g_clear_pointer(&conn->parameters, g_hash_table_unref);
    if (conn->is_post && conn->mode == CONN_WAITING) {
        raw_begin_body(conn);
    }
}

static void dispatch(struct http_conn *conn, struct lws *wsi, int method, char *path)
{
    unsigned others = 0;
    const struct http_route *route = find_route(conn->http, path, method, &others);
    if (!admit(conn, wsi, method, route != NULL ? route->role : ROLE_ANY_TOKEN)) {
        return;
    }
    if (conn->http->is_stopping) {
        conn->is_last = true;
        conn_refuse(conn, HTTP_STATUS_SERVICE_UNAVAILABLE, "busy", "the server is stopping");
    } else if (route == NULL && others != 0) {
        refuse_method(conn, path, others);
    } else if (route == NULL) {
        refuse_path(conn, path);
    } else if (lws_hdr_total_length(wsi, WSI_TOKEN_HTTP_URI_ARGS) > QUERY_BYTES_MAX) {
        conn_refuse(conn, HTTP_STATUS_REQ_URI_TOO_LONG, "limit",
                    "the parameters are past the limit of 32KiB; shorten the filter");
    } else {
        open_route(conn, wsi, route, path);
    }
}

static bool asks_to_close(struct lws *wsi)
{
    g_autofree char *options = copy_header(wsi, WSI_TOKEN_CONNECTION);
    return options != NULL && strcasestr(options, "close") != NULL;
}

void request_open(struct http_conn *conn, struct lws *wsi)
{
    char *start = "";
    int size = 0;
    int method = lws_http_get_uri_and_method(wsi, &start, &size);
    g_autofree char *path = g_strndup(start, size);
    struct error err;
    bool is_valid = read_headers(conn, wsi, method, &err);
    bool may_have_body = !is_reading(method) || conn->upload.state != BODY_WHOLE;
    conn->is_last = may_have_body || !is_valid || !conn->is_chunkable || http_is_websocket(conn) ||
                    asks_to_close(wsi);
    if (may_have_body && conn->is_raw && !conn_watch(conn, EPOLLIN)) {
        conn_drop(conn);
    } else if (is_valid) {
        dispatch(conn, wsi, method, path);
    } else {
        http_reply_error(conn, &err);
    }
}

static const char *unless_empty(const char *value)
{
    return value == NULL || value[0] == '\0' ? NULL : value;
}

const char *http_parameter(const struct http_conn *conn, const char *name)
{
    return unless_empty(g_hash_table_lookup(conn->parameters, name));
}

const char *http_last_event_id(const struct http_conn *conn)
{
    return unless_empty(conn->last_event_id);
}

const char *http_content_type(const struct http_conn *conn)
{
    return unless_empty(conn->content_type);
}

const char *http_content_encoding(const struct http_conn *conn)
{
    return unless_empty(conn->content_encoding);
}

bool http_is_websocket(const struct http_conn *conn)
{
    return conn->mode == CONN_UPGRADING || conn->mode == CONN_WEBSOCKET;
}
