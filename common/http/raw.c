/* libwebsockets only parses a plain request's head. The socket is a raw one to it, and is read
 * here. The reasons, in version 4.1:
 * - It spins, until the reply ends, on any bytes after the request; pausing does not stop that.
 * - It hands over a chunked body with its framing, and calls it complete at 100 MiB.
 * - It waits for ever for the body of a POST that has none, and never says 100 Continue.
 * - It closes with a body unread, and the reset that follows can destroy an early answer. */
#include "common/http/conn.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

struct http_conn *raw_open(struct http *http, struct visitor *visitor)
{
    lws_sock_file_fd_type socket = {.sockfd = visitor->fd};
    visitor->fd = -1; /* The library closes it on failure. */
    struct lws *wsi =
        lws_adopt_descriptor_vhost(http->vhost, LWS_ADOPT_SOCKET, socket, HTTP_SUBPROTOCOL, NULL);
    if (wsi == NULL) {
        return NULL;
    }
    struct http_conn *conn = conn_new(http, wsi, visitor->tunnel, CONN_WAITING);
    conn->is_raw = true;
    conn_stop_library_reads(conn, true);
    return conn;
}

static void fail_body(struct http_conn *conn, unsigned status, const char *code,
                      const char *message)
{
    conn->handler->closed(conn->state);
    conn_refuse(conn, status, code, message);
}

static bool wants_body(const struct http_conn *conn)
{
    return conn->is_post && conn->mode == CONN_WAITING && conn->upload.state != BODY_WHOLE;
}

static void on_stall(lws_sorted_usec_list_t *timer)
{
    struct http_conn *conn = lws_container_of(timer, struct http_conn, stall);
    if (wants_body(conn)) {
        fail_body(conn, HTTP_STATUS_REQUEST_TIMEOUT, "timeout",
                  "no byte of the body came for 60s; send it again without pausing");
    }
}

static void await_bytes(struct http_conn *conn)
{
    lws_sul_schedule(conn->http->context, 0, &conn->stall, on_stall,
                     conn->is_paused ? LWS_SET_TIMER_USEC_CANCEL : STALL_SECONDS * LWS_US_PER_SEC);
}

static void deliver(struct http_conn *conn, const uint8_t *data, size_t size)
{
    const struct body *body = &conn->upload;
    struct http_fragment fragment = {
        .data = data,
        .size = size,
        .more_bytes = body->state == BODY_DATA ? body->left_bytes : 0,
        .is_open_ended = body->is_chunked && body->state != BODY_WHOLE,
        .is_binary = true,
        .is_last = body->state == BODY_WHOLE,
    };
    if (size > 0 || fragment.is_last) {
        conn->handler->received(conn->state, &fragment);
    }
}

void raw_begin_body(struct http_conn *conn)
{
    if (conn->upload.state == BODY_WHOLE) {
        deliver(conn, NULL, 0);
        return;
    }
    await_bytes(conn);
    if (conn->expects_continue) {
        lws_callback_on_writable(conn->wsi);
    }
}

static void take(struct http_conn *conn, uint8_t *data, size_t size)
{
    if (!wants_body(conn)) {
        return;
    }
    struct error err;
    if (!body_decode(&conn->upload, data, &size, &err)) {
        fail_body(conn, HTTP_STATUS_BAD_REQUEST, "invalid", err.message);
        return;
    }
    await_bytes(conn);
    deliver(conn, data, size);
}

void raw_read(struct http_conn *conn)
{
    uint8_t *buffer = conn->http->incoming;
    ssize_t got = recv(lws_get_socket_fd(conn->wsi), buffer, RECEIVE_BYTES, 0);
    if (got > 0) {
        http_hurry(conn->http);
        take(conn, buffer, (size_t)got);
    } else if (got == 0 && conn->mode == CONN_REPLY) {
        conn_unwatch(conn); /* A client that has closed only its own side still reads. */
    } else if (got == 0 || errno != EAGAIN) {
        conn_drop(conn);
    }
}

void raw_pause(struct http_conn *conn, bool is_paused)
{
    is_paused = is_paused && wants_body(conn);
    if (is_paused != conn->is_paused) {
        conn->is_paused = is_paused;
        await_bytes(conn);
        if (!conn_watch(conn, is_paused ? 0 : EPOLLIN)) {
            conn_drop(conn);
        }
    }
}

static void await_next_request(struct http_conn *conn)
{
    int fd = lobby_has_room(conn->http) ? conn_take_socket(conn) : -1;
    if (fd >= 0) {
        lobby_admit(conn->http, fd, tunnel_hold(conn->tunnel), false);
    }
}

int raw_end_reply(struct http_conn *conn)
{
    int fd = lws_get_socket_fd(conn->wsi);
    if (!conn->is_last) {
        await_next_request(conn);
        return -1;
    }
    int unread = 0;
    (void)ioctl(fd, FIONREAD, &unread);
    if ((conn->upload.state == BODY_WHOLE && unread == 0) || !conn_watch(conn, EPOLLIN)) {
        return -1;
    }
    /* Many clients read nothing until they have sent all, so the rest is taken and thrown away. */
    conn->mode = CONN_DRAINING;
    (void)shutdown(fd, SHUT_WR);
    lws_set_timeout(conn->wsi, PENDING_TIMEOUT_HTTP_CONTENT, STALL_SECONDS);
    return 0;
}
