/* Streams, and requests with a body, leave libwebsockets' HTTP for a raw socket that is read here.
 * Such a connection serves no further request. The reasons, in version 4.1:
 * - It spins, until the reply ends, on any bytes after the request; pausing does not stop that.
 * - It hands over a chunked body with its framing, and calls it complete at 100 MiB.
 * - It waits for ever for the body of a POST that has none, and never says 100 Continue.
 * - It closes with a body unread, and the reset that follows can destroy an early answer.
 * - If it read a request before the previous reply had ended, it takes the headers for the body and
 *   may loop for ever. Such a body is refused. */
#include "common/http/conn.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

static uint64_t received_bytes(const struct http_conn *conn)
{
    if (conn->tunnel != NULL) {
        return tunnel_received_bytes(conn->tunnel);
    }
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    (void)getsockopt(lws_get_socket_fd(conn->wsi), IPPROTO_TCP, TCP_INFO, &info, &size);
    return info.tcpi_bytes_received;
}

/* The library does not say what it holds, but the kernel says what it has read. */
static uint64_t read_bytes(const struct http_conn *conn)
{
    for (;;) {
        uint64_t received = received_bytes(conn);
        int unread = 0;
        (void)ioctl(lws_get_socket_fd(conn->wsi), FIONREAD, &unread);
        if (received == received_bytes(conn)) {
            return received - (uint64_t)unread;
        }
    }
}

static struct socket_note *note_of(const struct http_conn *conn)
{
    return &conn->http->sockets[lws_get_socket_fd(conn->wsi)];
}

void raw_note_reply(const struct http_conn *conn)
{
    note_of(conn)->read_bytes = read_bytes(conn);
}

bool raw_was_read_ahead(const struct http_conn *conn)
{
    return read_bytes(conn) <= note_of(conn)->read_bytes + 1; /* A FIN counts as a byte. */
}

/* The old socket's number is given to a dead one, so that the library can neither read from the
 * client nor shut it down. It still hands over what it has read, within this turn. */
static bool move_socket(struct http_conn *conn)
{
    int old_fd = lws_get_socket_fd(conn->wsi);
    lws_sock_file_fd_type copy = {.sockfd = fcntl(old_fd, F_DUPFD_CLOEXEC, 0)};
    if (copy.sockfd < 0 || !http_keep_socket(conn->http, copy.sockfd)) {
        return false;
    }
    struct lws *raw = lws_adopt_descriptor_vhost(conn->http->vhost, LWS_ADOPT_SOCKET, copy,
                                                 HTTP_SUBPROTOCOL, NULL);
    if (raw == NULL) {
        return false;
    }
    conn->old_wsi = conn->wsi;
    conn->wsi = raw;
    conn->is_raw = true;
    lws_set_opaque_user_data(raw, conn);
    conn_stop_library_reads(conn, true);
    lws_set_timeout(conn->old_wsi, PENDING_TIMEOUT_HTTP_CONTENT, LWS_TO_KILL_ASYNC);
    return dup3(conn->http->dead_fd, old_fd, O_CLOEXEC) >= 0;
}

bool raw_adopt(struct http_conn *conn)
{
    if (conn->is_raw) {
        return true;
    }
    conn_unwatch(conn);
    return move_socket(conn) && conn_watch(conn, EPOLLIN);
}

static void fail_body(struct http_conn *conn, unsigned status, const char *code,
                      const char *message)
{
    conn->handler->closed(conn->state);
    conn_refuse(conn, status, code, message);
}

bool raw_wants_body(const struct http_conn *conn)
{
    return conn->is_post && conn->mode == CONN_WAITING && conn->upload.state != BODY_WHOLE;
}

static void on_stall(lws_sorted_usec_list_t *timer)
{
    struct http_conn *conn = lws_container_of(timer, struct http_conn, stall);
    if (raw_wants_body(conn)) {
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

void raw_take(struct http_conn *conn, uint8_t *data, size_t size)
{
    if (!raw_wants_body(conn)) {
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
        raw_take(conn, buffer, (size_t)got);
    } else if (got == 0 && conn->mode == CONN_REPLY) {
        conn_unwatch(conn); /* A client that has closed only its own side still reads. */
    } else if (got == 0 || errno != EAGAIN) {
        conn_drop(conn);
    }
}

void raw_pause(struct http_conn *conn, bool is_paused)
{
    is_paused = is_paused && raw_wants_body(conn);
    if (is_paused != conn->is_paused) {
        conn->is_paused = is_paused;
        await_bytes(conn);
        if (!conn_watch(conn, is_paused ? 0 : EPOLLIN)) {
            conn_drop(conn);
        }
    }
}

int raw_end_reply(struct http_conn *conn)
{
    if (conn->upload.state == BODY_WHOLE || !conn->is_watched) {
        return -1;
    }
    /* Many clients read nothing until they have sent all, so the rest is taken and thrown away. */
    conn->mode = CONN_DRAINING;
    (void)shutdown(lws_get_socket_fd(conn->wsi), SHUT_WR);
    lws_set_timeout(conn->wsi, PENDING_TIMEOUT_HTTP_CONTENT, STALL_SECONDS);
    return 0;
}
