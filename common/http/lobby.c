/* Sockets that wait for a request, new or between two. Anybody can open them, so they have a
 * deadline, and the oldest makes room when there are too many. A head is read here up to its last
 * byte and no further, so libwebsockets never holds a body or the next request. */
#include "common/http/conn.h"

#include "common/base/clock.h"
#include "common/base/log.h"

#include <errno.h>
#include <sys/epoll.h>

enum {
    HEAD_SECONDS = 10,
    IDLE_SECONDS = 60,
    SAFE_SECONDS = 2, /* So that a crowd of honest clients does not push itself out. */
    PEEK_BYTES = 16 << 10,
    EVENTS_AT_ONCE = 64,
};

static void leave(struct http *http, struct visitor *visitor)
{
    (void)epoll_ctl(http->lobby.epoll_fd, EPOLL_CTL_DEL, visitor->fd, NULL);
    g_queue_unlink(&http->lobby.visitors, &visitor->place);
}

static void visitor_free(struct visitor *visitor)
{
    if (visitor->fd >= 0) {
        (void)close(visitor->fd);
    }
    tunnel_release(visitor->tunnel);
    g_string_free(visitor->head.text, TRUE);
    g_free(visitor);
}

static void refuse(struct http *http, struct visitor *visitor, unsigned status, const char *code,
                   const char *message)
{
    struct http_conn *conn = raw_open(http, visitor);
    if (conn != NULL) {
        conn->is_last = true;
        conn->upload.state = BODY_DATA; /* More of the request may be on its way. */
        conn_refuse(conn, status, code, message);
    }
}

static void time_out(struct http *http, struct visitor *visitor)
{
    leave(http, visitor);
    /* One that has not begun a request expects no answer. */
    if (visitor->head.text->len > 0) {
        refuse(http, visitor, HTTP_STATUS_REQUEST_TIMEOUT, "timeout",
               "the request's line and headers did not come within the limit of 10s");
    }
    visitor_free(visitor);
}

static void make_room(struct http *http)
{
    struct visitor *oldest = g_queue_peek_head(&http->lobby.visitors);
    leave(http, oldest);
    if (!oldest->is_idle) {
        log_warn("closed a connection that had sent no request, since %u were waiting",
                 http->unproven_max);
    }
    if (oldest->head.text->len > 0) {
        http_turn_away(oldest->fd, http->unproven_max, "connections that wait for a request");
    }
    visitor_free(oldest);
}

static void sweep(void *context)
{
    struct http *http = context;
    int64_t now_ns = clock_steady_ns();
    for (GList *next = http->lobby.visitors.head; next != NULL;) {
        struct visitor *visitor = next->data;
        next = next->next;
        int64_t seconds = visitor->is_idle ? IDLE_SECONDS : HEAD_SECONDS;
        if (now_ns - visitor->since_ns >= seconds * NS_PER_SECOND) {
            time_out(http, visitor);
        }
    }
    if (http->lobby.visitors.length > 0) {
        mailbox_post_at(http->mailbox, &http->lobby.sweep, now_ns + NS_PER_SECOND);
    }
}

bool lobby_has_room(const struct http *http)
{
    if (http->lobby.visitors.length < http->unproven_max) {
        return true;
    }
    const struct visitor *oldest = http->lobby.visitors.head->data;
    return oldest->is_idle || clock_steady_ns() - oldest->since_ns >= SAFE_SECONDS * NS_PER_SECOND;
}

void lobby_admit(struct http *http, int fd, struct tunnel *tunnel, bool is_new)
{
    struct lobby *lobby = &http->lobby;
    if (lobby->visitors.length >= http->unproven_max) {
        make_room(http);
    }
    int64_t now_ns = clock_steady_ns();
    struct visitor *visitor = g_new(struct visitor, 1);
    *visitor = (struct visitor){
        .place.data = visitor,
        .fd = fd,
        .tunnel = tunnel,
        .head.text = g_string_new(NULL),
        .since_ns = now_ns,
        .is_idle = !is_new,
    };
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = visitor};
    if (epoll_ctl(lobby->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
        visitor_free(visitor);
        return;
    }
    g_queue_push_tail_link(&lobby->visitors, &visitor->place);
    mailbox_post_at(http->mailbox, &lobby->sweep, now_ns + NS_PER_SECOND);
}

static void refuse_head(struct http *http, struct visitor *visitor, const struct error *err)
{
    if (err->code == ERROR_LIMIT) {
        refuse(http, visitor, STATUS_HEAD_TOO_LARGE, "limit", err->message);
    } else {
        refuse(http, visitor, HTTP_STATUS_BAD_REQUEST, "invalid", err->message);
    }
}

static void parse(struct http *http, struct visitor *visitor)
{
    http_parse(http, visitor);
    if (visitor->fd >= 0) {
        refuse(http, visitor, HTTP_STATUS_BAD_REQUEST, "invalid",
               "the request has an unknown method, a URL that does not start with /, a % without "
               "two hex digits, or more than the limit of about 80 parameters and standard "
               "headers");
    }
}

static void hand_over(struct http *http, struct visitor *visitor)
{
    struct error err;
    if (head_tidy(&visitor->head, &err)) {
        parse(http, visitor);
    } else {
        refuse_head(http, visitor, &err);
    }
}

static void listen_to(struct http *http, struct visitor *visitor)
{
    ssize_t got = recv(visitor->fd, http->incoming, PEEK_BYTES, MSG_PEEK);
    if (got < 0 && errno == EAGAIN) {
        return;
    }
    struct error err;
    size_t taken = 0;
    struct text bytes = {(const char *)http->incoming, (size_t)MAX(got, 0)};
    bool is_valid = head_add(&visitor->head, bytes, &taken, &err);
    bool is_open = got > 0 && recv(visitor->fd, http->incoming, taken, 0) == (ssize_t)taken;
    if (is_open && is_valid && !visitor->head.is_whole) {
        if (visitor->is_idle && visitor->head.text->len > 0) {
            visitor->is_idle = false;
            visitor->since_ns = clock_steady_ns();
        }
        return;
    }
    leave(http, visitor);
    if (is_open && is_valid) {
        hand_over(http, visitor);
    } else if (is_open) {
        refuse_head(http, visitor, &err);
    }
    visitor_free(visitor);
}

void lobby_serve(struct http *http)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(http->lobby.epoll_fd, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        listen_to(http, events[i].data.ptr);
    }
}

bool http_put_off(struct http_conn *conn, uint64_t round, struct error *err)
{
    const struct http *http = conn->http;
    conn->is_put_off = http->lobby.put_off.length < http->unproven_max;
    conn->round = round;
    return error_set(err, ERROR_BUSY, "%u requests are waiting; try again shortly",
                     http->lobby.put_off.length);
}

uint64_t http_awaited_round(const struct http_conn *conn)
{
    return conn->round;
}

void lobby_put_off(struct http_conn *conn, const struct head *head)
{
    int fd = conn_take_socket(conn);
    if (fd < 0) {
        return;
    }
    struct visitor *visitor = g_new(struct visitor, 1);
    *visitor = (struct visitor){
        .place.data = visitor,
        .fd = fd,
        .tunnel = tunnel_hold(conn->tunnel),
        .head = *head,
        .round = conn->round,
    };
    visitor->head.text = g_string_new_len(head->text->str, (gssize)head->text->len);
    g_queue_push_tail_link(&conn->http->lobby.put_off, &visitor->place);
}

void http_resume(struct http *http, uint64_t round)
{
    http->lobby.resumed_round = MAX(http->lobby.resumed_round, round);
    http->lobby.has_resumed = true;
    http_hurry(http);
}

void lobby_resume(struct http *http)
{
    struct lobby *lobby = &http->lobby;
    for (guint left = lobby->put_off.length; left > 0; left--) {
        struct visitor *visitor = g_queue_pop_head_link(&lobby->put_off)->data;
        if (visitor->round <= lobby->resumed_round) {
            parse(http, visitor);
            visitor_free(visitor);
        } else {
            g_queue_push_tail_link(&lobby->put_off, &visitor->place);
        }
    }
}

void lobby_open(struct http *http)
{
    http->lobby.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    http->lobby.sweep = (struct task){.run = sweep, .context = http};
}

void lobby_close(struct http *http)
{
    mailbox_cancel(http->mailbox, &http->lobby.sweep);
    while (http->lobby.visitors.length > 0) {
        visitor_free(g_queue_pop_head_link(&http->lobby.visitors)->data);
    }
    while (http->lobby.put_off.length > 0) {
        visitor_free(g_queue_pop_head_link(&http->lobby.put_off)->data);
    }
    if (http->lobby.epoll_fd >= 0) {
        (void)close(http->lobby.epoll_fd);
    }
}
