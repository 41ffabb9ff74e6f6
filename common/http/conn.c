/* A connection from its start to its end, and all that is sent on it: replies, streams and
 * messages. raw.c reads from it. */
#include "common/http/conn.h"

#include "common/base/clock.h"
#include "common/base/json.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

enum {
    PIECE_BYTES = 256 << 10,
    LONG_MESSAGE_BYTES = 64 << 10, /* More is likely to follow at once. */
    UNSENT_BYTES_MAX = 256 << 20,
};

struct http_conn *conn_new(struct http *http, struct lws *wsi, struct tunnel *tunnel,
                           enum conn_mode mode)
{
    struct http_conn *conn = g_new0(struct http_conn, 1);
    conn->http = http;
    conn->wsi = wsi;
    conn->mode = mode;
    conn->headers = g_string_new(NULL);
    conn->place.data = conn;
    g_queue_push_tail_link(&http->conns, &conn->place);
    conn->tunnel = tunnel_hold(tunnel);
    if (conn->tunnel != NULL) {
        g_strlcpy(conn->peer, tunnel_peer(conn->tunnel), sizeof conn->peer);
    } else {
        (void)lws_get_peer_simple(wsi, conn->peer, sizeof conn->peer);
    }
    lws_set_opaque_user_data(wsi, conn);
    return conn;
}

void conn_drop(struct http_conn *conn)
{
    conn->is_broken = true;
    lws_set_timeout(conn->wsi, PENDING_TIMEOUT_HTTP_CONTENT, LWS_TO_KILL_ASYNC);
}

bool conn_watch(struct http_conn *conn, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = conn};
    int change = conn->is_watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    conn->is_watched = true;
    return epoll_ctl(conn->http->epoll_fd, change, lws_get_socket_fd(conn->wsi), &event) == 0;
}

void conn_unwatch(struct http_conn *conn)
{
    if (conn->is_watched) {
        (void)epoll_ctl(conn->http->epoll_fd, EPOLL_CTL_DEL, lws_get_socket_fd(conn->wsi), NULL);
        conn->is_watched = false;
    }
}

int conn_take_socket(struct http_conn *conn)
{
    int old_fd = lws_get_socket_fd(conn->wsi);
    conn_unwatch(conn);
    int fd = fcntl(old_fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0 || !http_keep_socket(conn->http, fd)) {
        return -1;
    }
    (void)dup3(conn->http->dead_fd, old_fd, O_CLOEXEC);
    return fd;
}

static void stop_answering(struct http_conn *conn)
{
    if (conn->answering_place.data != NULL) {
        g_queue_unlink(&conn->http->answering, &conn->answering_place);
        conn->answering_place.data = NULL;
    }
}

/* It takes no token to be answered, and so to hold a socket by not reading. */
static void note_answering(struct http_conn *conn)
{
    struct http *http = conn->http;
    stop_answering(conn);
    conn->answered_ns = clock_steady_ns();
    conn->answering_place.data = conn;
    g_queue_push_tail_link(&http->answering, &conn->answering_place);
    while (http->answering.length > http->unproven_max) {
        struct http_conn *oldest = g_queue_peek_head(&http->answering);
        if (oldest->mode == CONN_REPLY && conn->answered_ns - oldest->answered_ns < NS_PER_SECOND) {
            break;
        }
        stop_answering(oldest);
        conn_drop(oldest);
    }
}

static void await_reader(struct http_conn *conn)
{
    http_hurry(conn->http);
    note_answering(conn);
    lws_set_timeout(conn->wsi, PENDING_TIMEOUT_HTTP_CONTENT, STALL_SECONDS);
    lws_callback_on_writable(conn->wsi);
}

void conn_free(struct http_conn *conn)
{
    if (conn == NULL) {
        return;
    }
    lws_set_opaque_user_data(conn->wsi, NULL);
    stop_answering(conn);
    lws_sul_cancel(&conn->stall);
    conn_cancel_tick(conn);
    conn_unwatch(conn);
    if (conn->handler != NULL) {
        conn->handler->closed(conn->state);
    }
    if (conn->head != NULL) {
        g_string_free(conn->head, TRUE);
    }
    g_string_free(conn->headers, TRUE);
    if (conn->body != NULL) {
        conn->http->unsent_bytes -= conn->body->len;
        g_string_free(conn->body, TRUE);
    }
    g_queue_unlink(&conn->http->conns, &conn->place);
    tunnel_release(conn->tunnel);
    g_free(conn->token_digest);
    g_free(conn->session.cookie_name);
    g_free(conn->allowed_origin);
    g_free(conn->last_event_id);
    g_free(conn->content_type);
    g_free(conn->content_encoding);
    g_free(conn);
}

void http_attach(struct http_conn *conn, const struct http_handler *handler, void *state)
{
    conn->handler = handler;
    conn->state = state;
}

void http_add_header(struct http_conn *conn, const char *name, const char *value)
{
    g_assert(strpbrk(value, "\r\n") == NULL);
    g_string_append_printf(conn->headers, "%s: %s\r\n", name, value);
}

const char *conn_status_phrase(unsigned status)
{
    switch (status) {
    case HTTP_STATUS_OK:
        return "OK";
    case HTTP_STATUS_BAD_REQUEST:
        return "Bad Request";
    case HTTP_STATUS_UNAUTHORIZED:
        return "Unauthorized";
    case HTTP_STATUS_FORBIDDEN:
        return "Forbidden";
    case HTTP_STATUS_REQUEST_TIMEOUT:
        return "Request Timeout";
    case HTTP_STATUS_NOT_FOUND:
        return "Not Found";
    case HTTP_STATUS_METHOD_NOT_ALLOWED:
        return "Method Not Allowed";
    case HTTP_TOO_LARGE:
        return "Content Too Large";
    case HTTP_UNSUPPORTED_TYPE:
        return "Unsupported Media Type";
    case HTTP_STATUS_REQ_URI_TOO_LONG:
        return "URI Too Long";
    case STATUS_HEAD_TOO_LARGE:
        return "Request Header Fields Too Large";
    case HTTP_STATUS_SERVICE_UNAVAILABLE:
        return "Service Unavailable";
    case HTTP_STATUS_INTERNAL_SERVER_ERROR:
        return "Internal Server Error";
    default:
        return NULL;
    }
}

/* The caller adds how the body is delimited, and the blank line. */
static void begin_head(struct http_conn *conn, unsigned status, const char *content_type)
{
    conn->http->answers[status]++;
    conn->head = g_string_new(NULL);
    g_string_printf(conn->head,
                    "HTTP/1.1 %u %s\r\nContent-Type: %s\r\nCache-Control: no-store\r\n"
                    "X-Content-Type-Options: nosniff\r\n",
                    status, conn_status_phrase(status), content_type);
    g_string_append(conn->head, conn->headers->str);
    if (conn->allowed_origin != NULL) {
        g_string_append_printf(conn->head,
                               "Access-Control-Allow-Origin: %s\r\n"
                               "Access-Control-Expose-Headers: *\r\n",
                               conn->allowed_origin);
    }
    /* For another origin's image or script that hid where it came from. */
    if (conn->session.rests_on_cookie) {
        g_string_append(conn->head, "Cross-Origin-Resource-Policy: same-origin\r\n");
    }
    if (status == HTTP_STATUS_SERVICE_UNAVAILABLE) {
        g_string_append(conn->head, "Retry-After: 1\r\n");
    }
    if (conn->is_last) {
        g_string_append(conn->head, "Connection: close\r\n");
    }
}

static void reply(struct http_conn *conn, unsigned status, const char *content_type, GString *body)
{
    conn->mode = CONN_REPLY;
    conn->handler = NULL;
    raw_pause(conn, false);
    begin_head(conn, status, content_type);
    g_string_append_printf(conn->head, "Content-Length: %zu\r\n\r\n", body->len);
    if (conn->is_head) {
        g_string_truncate(body, 0);
    }
    conn->body = body;
    conn->http->unsent_bytes += body->len;
    await_reader(conn);
}

void http_reply(struct http_conn *conn, const char *content_type, GString *body)
{
    reply(conn, HTTP_STATUS_OK, content_type, body);
}

void http_reply_status(struct http_conn *conn, enum http_refusal status, const char *content_type,
                       GString *body)
{
    reply(conn, status, content_type, body);
}

void conn_refuse(struct http_conn *conn, unsigned status, const char *code, const char *message)
{
    GString *body = g_string_new(NULL);
    struct json *json = json_new(body);
    json_open_object(json, NULL);
    json_open_object(json, "error");
    json_string(json, "code", code);
    json_string(json, "message", message);
    json_close_object(json);
    json_close_object(json);
    json_free(json);
    /* Without these two, pprof shows only the status. */
    if (conn->is_pprof) {
        http_add_header(conn, "X-Go-Pprof", "1");
    }
    reply(conn, status, conn->is_pprof ? "text/plain; charset=utf-8" : HTTP_JSON,
          g_string_append_c(body, '\n'));
}

void http_reply_error(struct http_conn *conn, const struct error *err)
{
    static const struct {
        unsigned status;
        const char *code;
    } answers[] = {
        [ERROR_NONE] = {HTTP_STATUS_INTERNAL_SERVER_ERROR, "internal"},
        [ERROR_INVALID] = {HTTP_STATUS_BAD_REQUEST, "invalid"},
        [ERROR_LIMIT] = {HTTP_STATUS_BAD_REQUEST, "limit"},
        [ERROR_UNSUPPORTED] = {HTTP_STATUS_BAD_REQUEST, "unsupported"},
        [ERROR_NOT_FOUND] = {HTTP_STATUS_NOT_FOUND, "not_found"},
        [ERROR_BUSY] = {HTTP_STATUS_SERVICE_UNAVAILABLE, "busy"},
        [ERROR_IO] = {HTTP_STATUS_INTERNAL_SERVER_ERROR, "internal"},
    };
    g_string_truncate(conn->headers, 0);
    conn_refuse(conn, answers[err->code].status, answers[err->code].code, err->message);
}

bool http_check_room(const struct http_conn *conn, size_t bytes, struct error *err)
{
    return conn->http->unsent_bytes + bytes <= UNSENT_BYTES_MAX ||
           error_set(err, ERROR_BUSY,
                     "the answers that wait for their clients are at the limit of %dMiB; ask for "
                     "less, or try again",
                     UNSENT_BYTES_MAX >> 20);
}

static int wire_fd(const struct http_conn *conn)
{
    return conn->tunnel != NULL ? tunnel_wire_fd(conn->tunnel) : lws_get_socket_fd(conn->wsi);
}

/* Without chunks, only a reset tells the client that a stream was cut. */
static void reset_on_close(const struct http_conn *conn, bool is_on)
{
    struct linger linger = {.l_onoff = is_on};
    (void)setsockopt(wire_fd(conn), SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

void http_start_stream(struct http_conn *conn, const char *content_type)
{
    conn->mode = CONN_STREAM;
    conn->is_last = true;
    begin_head(conn, HTTP_STATUS_OK, content_type);
    /* Asks a proxy such as nginx not to hold events back. */
    g_string_append(conn->head, "X-Accel-Buffering: no\r\n");
    g_string_append(conn->head, conn->is_chunkable ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
    if (strcmp(content_type, HTTP_EVENT_STREAM) != 0) {
        /* Only the kernel knows whether a slow client still takes bytes. */
        unsigned stall_ms = STALL_SECONDS * 1000;
        (void)setsockopt(wire_fd(conn), IPPROTO_TCP, TCP_USER_TIMEOUT, &stall_ms, sizeof stall_ms);
        reset_on_close(conn, !conn->is_chunkable && !conn->is_head);
    }
    if (!conn_watch(conn, EPOLLIN)) {
        conn_drop(conn);
        return;
    }
    raw_pause(conn, false);
    conn_schedule_tick(conn);
    lws_callback_on_writable(conn->wsi);
}

void http_finish_stream(struct http_conn *conn)
{
    conn->mode = CONN_FINISHING;
    conn->handler = NULL;
    lws_callback_on_writable(conn->wsi);
}

void http_want_write(struct http_conn *conn)
{
    if (conn->mode != CONN_UPGRADING) {
        lws_callback_on_writable(conn->wsi);
    }
}

bool http_can_send(const struct http_conn *conn)
{
    bool is_open = conn->mode == CONN_WEBSOCKET || conn->mode == CONN_STREAM;
    return is_open && conn->head == NULL && conn->close_code == 0 && !conn->is_broken &&
           !lws_send_pipe_choked(conn->wsi);
}

static void put(struct http_conn *conn, const void *data, size_t size)
{
    g_byte_array_append(conn->http->outgoing, data, size);
}

/* What the socket does not take, libwebsockets keeps and sends before it asks for more. */
static void flush(struct http_conn *conn, enum lws_write_protocol kind)
{
    GByteArray *out = conn->http->outgoing;
    /* Nothing may follow a write that failed, or the peer would miss it unawares. */
    if (!conn->is_broken &&
        lws_write(conn->wsi, out->data + LWS_PRE, out->len - LWS_PRE, kind) < 0) {
        conn_drop(conn);
    }
    g_byte_array_set_size(out, LWS_PRE);
}

static void put_head(struct http_conn *conn)
{
    if (conn->head != NULL) {
        put(conn, conn->head->str, conn->head->len);
        g_string_free(g_steal_pointer(&conn->head), TRUE);
    }
}

void http_send(struct http_conn *conn, const void *data, size_t size, bool is_binary)
{
    if (size >= LONG_MESSAGE_BYTES) {
        http_hurry(conn->http);
    }
    if (conn->mode == CONN_WEBSOCKET) {
        put(conn, data, size);
        flush(conn, is_binary ? LWS_WRITE_BINARY : LWS_WRITE_TEXT);
        return;
    }
    if (size == 0) {
        return; /* An empty chunk is the last one. */
    }
    if (conn->is_chunkable) {
        char line[24];
        put(conn, line, (size_t)g_snprintf(line, sizeof line, "%zx\r\n", size));
        put(conn, data, size);
        put(conn, "\r\n", 2);
    } else {
        put(conn, data, size);
    }
    flush(conn, LWS_WRITE_HTTP);
}

void http_close(struct http_conn *conn, unsigned code, const char *reason)
{
    conn->close_code = code;
    g_strlcpy(conn->close_reason, reason, sizeof conn->close_reason);
    const char *end = NULL;
    (void)g_utf8_validate(conn->close_reason, -1, &end);
    conn->close_reason[end - conn->close_reason] = '\0';
    http_want_write(conn);
}

void conn_stop_library_reads(struct http_conn *conn, bool is_stopped)
{
    int change = is_stopped ? LWS_RXFLOW_REASON_APPLIES_DISABLE : LWS_RXFLOW_REASON_APPLIES_ENABLE;
    (void)lws_rx_flow_control(conn->wsi, change | LWS_RXFLOW_REASON_USER_BOOL |
                                             LWS_RXFLOW_REASON_FLAG_PROCESS_NOW);
}

void http_pause(struct http_conn *conn, bool is_paused)
{
    if (conn->is_raw) {
        raw_pause(conn, is_paused);
    } else {
        conn_stop_library_reads(conn, is_paused);
    }
}

const char *http_peer(const struct http_conn *conn)
{
    return conn->peer;
}

static int end_reply(struct http_conn *conn)
{
    return conn->is_raw ? raw_end_reply(conn) : -1;
}

static int write_reply(struct http_conn *conn)
{
    size_t bytes = MIN(conn->body->len - conn->body_sent, PIECE_BYTES);
    if (conn->head == NULL && bytes == 0) {
        return end_reply(conn);
    }
    put_head(conn);
    put(conn, conn->body->str + conn->body_sent, bytes);
    conn->body_sent += bytes;
    flush(conn, LWS_WRITE_HTTP);
    if (!conn->is_broken && conn->body_sent == conn->body->len &&
        !lws_partial_buffered(conn->wsi)) {
        return end_reply(conn);
    }
    await_reader(conn);
    return conn->is_broken ? -1 : 0;
}

static int write_continue(struct http_conn *conn)
{
    static const char line[] = "HTTP/1.1 100 Continue\r\n\r\n";
    conn->expects_continue = false;
    put(conn, line, strlen(line));
    flush(conn, LWS_WRITE_HTTP);
    return conn->is_broken ? -1 : 0;
}

static int write_stream_head(struct http_conn *conn)
{
    put_head(conn);
    flush(conn, LWS_WRITE_HTTP);
    lws_callback_on_writable(conn->wsi);
    return conn->is_broken || conn->is_head ? -1 : 0;
}

/* It closes in a turn of its own, when the library holds nothing unsent. */
static int write_stream_end(struct http_conn *conn)
{
    if (conn->mode == CONN_FINISHED || !conn->is_chunkable) {
        reset_on_close(conn, false);
        return -1;
    }
    conn->mode = CONN_FINISHED;
    put(conn, "0\r\n\r\n", 5);
    flush(conn, LWS_WRITE_HTTP);
    lws_callback_on_writable(conn->wsi);
    return conn->is_broken ? -1 : 0;
}

/* The handler may be waiting to write too, and gets the next turn. */
static int write_ping(struct http_conn *conn)
{
    conn->ping = PING_SENT;
    put(conn, "?", 1); /* The library does not report an empty pong. */
    flush(conn, LWS_WRITE_PING);
    lws_callback_on_writable(conn->wsi);
    return conn->is_broken ? -1 : 0;
}

int conn_write(struct http_conn *conn)
{
    if (conn->mode == CONN_REPLY) {
        return write_reply(conn);
    }
    if (conn->mode == CONN_WAITING && conn->expects_continue) {
        return write_continue(conn);
    }
    if (conn->head != NULL) {
        return write_stream_head(conn);
    }
    if (conn->mode == CONN_STREAM && conn->close_code == CLOSE_GOING_AWAY) {
        conn->handler->closed(conn->state);
        http_finish_stream(conn);
    }
    if (conn->mode == CONN_FINISHING || conn->mode == CONN_FINISHED) {
        return write_stream_end(conn);
    }
    if (conn->close_code != 0) {
        if (conn->mode == CONN_WEBSOCKET) {
            lws_close_reason(conn->wsi, conn->close_code, (unsigned char *)conn->close_reason,
                             strlen(conn->close_reason));
        }
        /* Now, since the closing handshake may take seconds. */
        conn_free(conn);
        return -1;
    }
    if (conn->ping == PING_DUE) {
        return write_ping(conn);
    }
    if (conn->handler != NULL && conn->handler->writable != NULL) {
        conn->handler->writable(conn->state);
    }
    return conn->is_broken ? -1 : 0;
}
