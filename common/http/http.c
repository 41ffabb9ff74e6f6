/* The thread, and what it takes to run libwebsockets 4.1 as a server:
 * - It does not say why it could not listen, so sockets are accepted here.
 * - It gives no answer to a head that is too long or too slow, and misreads some. So lobby.c reads
 *   each, and hands it over whole.
 * - It mishandles bodies and endless replies, and keeps the socket of a CONNECT for ever. So it
 *   parses a plain request on a dead socket, and raw.c serves the real one.
 * - It does not notice that a client has left while a reply is pending. An epoll set, which it
 *   polls as one file, watches those sockets. */
#include "common/http/conn.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>

enum {
    DESCRIPTORS = 65536, /* The library's tables have an entry for each that may be open. */
    DESCRIPTORS_SPARE = 64,
    SEND_BYTES = 2 << 20,
    LONG_FRAGMENT_BYTES = 4 << 10,
    UNPROVEN_MAX = 2048,
    DESCRIPTORS_PER_UNPROVEN = 8, /* Lobby and answers together, with TLS, then leave a quarter. */
    EVENTS_AT_ONCE = 64,
    TURN_NS_PER_CONN = 3000,
    TURN_NS_MIN = 300000, /* A shorter one is not worth a sleep. */
    TURN_NS_MAX = 20000000,
    STOP_TURN_US = 10000,
    STOP_TURNS = 200,
};

#define HURRY_NS (50 * NS_PER_MS)
#define ACCEPT_RETRY_NS (10 * NS_PER_MS)

/* ticks.c sends the pings, since the library would set a timer for each connection. */
static const lws_retry_bo_t no_pings = {0};

/* The store must always be able to open its files. */
static bool is_affordable(const struct http *http, int fd)
{
    return fd < http->fd_limit - MIN(DESCRIPTORS_SPARE, http->fd_limit / 4);
}

bool http_keep_socket(const struct http *http, int fd)
{
    if (is_affordable(http, fd)) {
        return true;
    }
    log_warn("refused a connection: too many are open; raise the limit on open files");
    (void)close(fd);
    return false;
}

void http_hurry(struct http *http)
{
    http->hurried_ns = clock_steady_ns();
}

void http_turn_away(int fd, unsigned limit, const char *of_what)
{
    g_autofree char *answer = g_strdup_printf(
        "HTTP/1.1 503 Service Unavailable\r\nContent-Type: " HTTP_JSON "\r\nRetry-After: 1\r\n"
        "Connection: close\r\n\r\n{\"error\":{\"code\":\"busy\",\"message\":\"the server has "
        "reached its limit of %u %s\"}}\n",
        limit, of_what);
    /* To close with bytes unread would reset the connection. */
    (void)recv(fd, (char[4096]){0}, 4096, 0);
    (void)send(fd, answer, strlen(answer), MSG_NOSIGNAL);
}

static void adopt(struct http *http, int wire_fd)
{
    int on = 1;
    (void)setsockopt(wire_fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    int fd = wire_fd;
    struct tunnel *tunnel = NULL;
    if (http->tls != NULL) {
        tunnel = tunnel_open(http->tls, http->certificate, wire_fd, &fd);
        if (tunnel == NULL || !http_keep_socket(http, fd)) {
            tunnel_release(tunnel);
            return;
        }
    }
    lobby_admit(http, fd, tunnel, true);
}

static bool watch(struct http *http, int fd, uint32_t events, void *source)
{
    struct epoll_event event = {.events = events, .data.ptr = source};
    return epoll_ctl(http->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

/* The listener tells only of new connections, so any that are left need a reminder. */
static void accept_some(void *context)
{
    struct http *http = context;
    http_hurry(http);
    for (int count = 0; !http->is_stopping; count++) {
        if (count == EVENTS_AT_ONCE || !lobby_has_room(http)) {
            int64_t wait_ns = count == EVENTS_AT_ONCE ? 0 : ACCEPT_RETRY_NS;
            mailbox_post_at(http->mailbox, &http->accept, clock_steady_ns() + wait_ns);
            return;
        }
        int fd = accept4(http->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno == ECONNABORTED) {
            continue;
        }
        if (fd < 0) {
            if (errno != EAGAIN) {
                log_warn("cannot accept a connection: %s", g_strerror(errno));
            }
            return;
        }
        if (!is_affordable(http, fd) && http->tls == NULL) {
            http_turn_away(fd, (unsigned)http->fd_limit, "open files");
        }
        if (http_keep_socket(http, fd)) {
            adopt(http, fd);
        }
    }
}

static void serve_epoll(struct http *http)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(http->epoll_fd, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        void *source = events[i].data.ptr;
        if (source == http) {
            accept_some(http);
        } else if (source == http->mailbox) {
            mailbox_run(http->mailbox);
        } else if (source == &http->lobby) {
            http->lobby.is_ready = true;
            http_hurry(http);
        } else if (source == http->tls) {
            if (tls_serve(http->tls)) {
                http_hurry(http);
            }
        } else if (events[i].events == EPOLLIN) {
            raw_read(source);
        } else {
            conn_drop(source);
        }
    }
}

void http_parse(struct http *http, struct visitor *visitor)
{
    const struct head *head = &visitor->head;
    int fd = head->is_upgrade ? visitor->fd : fcntl(http->dead_fd, F_DUPFD_CLOEXEC, 0);
    visitor->fd = head->is_upgrade ? -1 : visitor->fd;
    if (fd >= 0) {
        /* It calls back before it returns, and closes the socket on failure. */
        http->parsed = visitor;
        (void)lws_adopt_socket_vhost_readbuf(http->vhost, fd, head->text->str, head->text->len);
        http->parsed = NULL;
    }
}

static void open_request(struct http *http, struct lws *parser)
{
    struct visitor *visitor = g_steal_pointer(&http->parsed);
    struct http_conn *conn = raw_open(http, visitor);
    if (conn == NULL) {
        return;
    }
    conn->round = visitor->round;
    request_open(conn, parser);
    if (conn->is_put_off) {
        lobby_put_off(conn, &visitor->head);
        conn_drop(conn);
    } else if (conn->mode == CONN_WAITING && !conn->is_watched &&
               !conn_watch(conn, EPOLLRDHUP | EPOLLONESHOT)) {
        conn_drop(conn);
    }
}

static int open_upgrade(struct http *http, struct lws *wsi)
{
    const struct visitor *visitor = g_steal_pointer(&http->parsed);
    struct http_conn *conn = conn_new(http, wsi, visitor->tunnel, CONN_UPGRADING);
    conn->round = visitor->round;
    request_open(conn, wsi);
    if (conn->is_put_off) {
        lobby_put_off(conn, &visitor->head);
        return -1;
    }
    if (conn->mode == CONN_UPGRADING) {
        return 0;
    }
    (void)conn_write(conn); /* An error, which is one piece. */
    return -1;
}

static void receive(struct http_conn *conn, const void *data, size_t size)
{
    size_t more_bytes = lws_remaining_packet_payload(conn->wsi);
    struct http_fragment fragment = {
        .data = data,
        .size = size,
        .more_bytes = more_bytes,
        .is_open_ended = !lws_is_final_fragment(conn->wsi),
        .is_binary = lws_frame_is_binary(conn->wsi),
        .is_last = lws_is_final_fragment(conn->wsi) && more_bytes == 0,
    };
    conn->handler->received(conn->state, &fragment);
    /* Under a flood of large messages a turn takes many milliseconds, too long for tasks to wait.
     * The library's buffer is still in use, but no task has it read: run() parses the requests. */
    if (size >= LONG_FRAGMENT_BYTES && mailbox_has_tasks(conn->http->mailbox)) {
        mailbox_run(conn->http->mailbox);
    }
}

static void tell_handler(struct http_conn *conn, enum lws_callback_reasons reason, const void *data,
                         size_t size)
{
    const struct http_handler *handler = conn->handler;
    if (reason == LWS_CALLBACK_RECEIVE && handler->received != NULL) {
        receive(conn, data, size);
    } else if (reason == LWS_CALLBACK_RECEIVE_PONG) {
        http_keep_alive(conn);
        if (handler->ponged != NULL) {
            handler->ponged(conn->state);
        }
    }
}

static int serve(struct lws *wsi, enum lws_callback_reasons reason, void *user G_GNUC_UNUSED,
                 void *data, size_t size)
{
    if (wsi == NULL) {
        return 0;
    }
    struct http *http = lws_context_user(lws_get_context(wsi));
    struct http_conn *conn = lws_get_opaque_user_data(wsi);
    switch (reason) {
    case LWS_CALLBACK_RAW_RX_FILE:
        serve_epoll(http);
        return 0;
    case LWS_CALLBACK_HTTP:
        if (http->parsed != NULL && !http->parsed->head.is_upgrade) {
            open_request(http, wsi);
        }
        return -1;
    case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
        return http->parsed != NULL && http->parsed->head.is_upgrade ? open_upgrade(http, wsi) : -1;
    case LWS_CALLBACK_ESTABLISHED:
        g_assert(conn != NULL);
        conn->mode = CONN_WEBSOCKET;
        http_keep_alive(conn);
        conn_schedule_tick(conn);
        lws_callback_on_writable(wsi);
        return 0;
    case LWS_CALLBACK_HTTP_WRITEABLE:
    case LWS_CALLBACK_RAW_WRITEABLE:
    case LWS_CALLBACK_SERVER_WRITEABLE:
        return conn == NULL ? 0 : conn_write(conn);
    case LWS_CALLBACK_RECEIVE:
    case LWS_CALLBACK_RECEIVE_PONG:
        if (conn != NULL && conn->handler != NULL) {
            tell_handler(conn, reason, data, size);
        }
        return 0;
    case LWS_CALLBACK_CLOSED:
    case LWS_CALLBACK_CLOSED_HTTP:
    case LWS_CALLBACK_RAW_CLOSE:
    case LWS_CALLBACK_WSI_DESTROY:
        conn_free(conn);
        return 0;
    default:
        return 0;
    }
}

/* The first protocol also serves plain HTTP, and WebSockets that name none. */
static const struct lws_protocols protocols[] = {
    {.name = HTTP_SUBPROTOCOL,
     .callback = serve,
     .rx_buffer_size = RECEIVE_BYTES,
     .tx_packet_size = SEND_BYTES},
    {0},
};

/* Returns the limit that holds afterwards. */
static int set_descriptor_limit(void)
{
    struct rlimit limit;
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(limit.rlim_max, DESCRIPTORS);
    (void)setrlimit(RLIMIT_NOFILE, &limit);
    return (int)limit.rlim_cur;
}

static bool set_up(struct http *http, struct error *err)
{
    http->fd_limit = set_descriptor_limit();
    http->unproven_max = CLAMP(http->fd_limit / DESCRIPTORS_PER_UNPROVEN, 1, UNPROVEN_MAX);
    lobby_open(http);
    http->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    http->dead_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (http->epoll_fd < 0 || http->dead_fd < 0 ||
        !watch(http, http->listen_fd, EPOLLIN | EPOLLET, http) ||
        !watch(http, http->lobby.epoll_fd, EPOLLIN, &http->lobby) ||
        !watch(http, mailbox_fd(http->mailbox), EPOLLIN, http->mailbox) ||
        !watch(http, mailbox_timer_fd(http->mailbox), EPOLLIN, http->mailbox) ||
        (http->tls != NULL && !watch(http, tls_fd(http->tls), EPOLLIN, http->tls))) {
        return error_from_errno(err, "cannot watch the listening socket");
    }
    lws_set_log_level(0, NULL);
    struct lws_context_creation_info info = {
        .port = CONTEXT_PORT_NO_LISTEN_SERVER,
        .protocols = protocols,
        .options = LWS_SERVER_OPTION_EXPLICIT_VHOSTS | LWS_SERVER_OPTION_SKIP_SERVER_CANONICAL_NAME,
        .uid = -1,
        .gid = -1,
        .user = http,
        .pt_serv_buf_size = RECEIVE_BYTES,
        .max_http_header_data2 = 4 * HEAD_BYTES_MAX, /* It adds 8 bytes to an unknown header. */
        .retry_and_idle_policy = &no_pings,
    };
    http->context = lws_create_context(&info);
    http->vhost = http->context == NULL ? NULL : lws_create_vhost(http->context, &info);
    if (http->vhost == NULL) {
        return error_set(err, ERROR_IO, "cannot start libwebsockets");
    }
    lws_sock_file_fd_type file = {.filefd = fcntl(http->epoll_fd, F_DUPFD_CLOEXEC, 0)};
    if (file.filefd < 0 || lws_adopt_descriptor_vhost(http->vhost, LWS_ADOPT_RAW_FILE_DESC, file,
                                                      HTTP_SUBPROTOCOL, NULL) == NULL) {
        return error_set(err, ERROR_IO, "cannot hand libwebsockets a descriptor");
    }
    return true;
}

static void tear_down(struct http *http)
{
    if (http->context != NULL) {
        lws_context_destroy(http->context);
    }
    lobby_close(http);
    mailbox_cancel(http->mailbox, &http->accept);
    if (http->epoll_fd >= 0) {
        (void)close(http->epoll_fd);
    }
    if (http->dead_fd >= 0) {
        (void)close(http->dead_fd);
    }
    if (http->listen_fd >= 0) {
        (void)close(http->listen_fd);
    }
    g_sequence_free(http->ticks);
    g_free(http->url);
    g_free(http->own_url);
    g_byte_array_unref(http->outgoing);
    settings_free(http);
    g_free(http);
}

static void await_quiet(lws_sorted_usec_list_t *timer)
{
    struct http *http = lws_container_of(timer, struct http, stop_timer);
    if (http->stop_turns_left == 0) {
        http->has_stopped = true;
        lws_cancel_service(http->context); /* Timers run before the library waits. */
        return;
    }
    /* After the last connection, one more turn lets the library send its closing messages. */
    bool is_quiet = http->conns.length == 0 && !tls_has_output(http->tls);
    http->stop_turns_left = is_quiet ? 0 : http->stop_turns_left - 1;
    lws_sul_schedule(http->context, 0, timer, await_quiet, STOP_TURN_US);
}

static void stop(void *context)
{
    struct http *http = context;
    http->is_stopping = true;
    (void)close(http->listen_fd);
    http->listen_fd = -1;
    for (GList *place = http->conns.head; place != NULL; place = place->next) {
        const struct http_conn *conn = place->data;
        if (conn->handler != NULL && conn->handler->stopping != NULL) {
            conn->handler->stopping(conn->state);
        }
    }
    http_resume(http, UINT64_MAX); /* To be refused. */
    http->stop_turns_left = STOP_TURNS;
    await_quiet(&http->stop_timer);
}

/* In each turn the library polls every socket, and it does not wait at all for a timer that is due
 * within a millisecond. So with many connections, messages gather for a moment, which also lets
 * them share a sync. A request waits for at most one such rest. */
static void rest(const struct http *http, int64_t turn_start_ns)
{
    int64_t turn_ns = MIN((int64_t)http->conns.length * TURN_NS_PER_CONN, TURN_NS_MAX);
    int64_t left_ns = turn_start_ns + turn_ns - clock_steady_ns();
    if (turn_ns >= TURN_NS_MIN && left_ns > 0 && turn_start_ns - http->hurried_ns >= HURRY_NS) {
        struct pollfd doors[] = {{.fd = http->listen_fd, .events = POLLIN},
                                 {.fd = http->lobby.epoll_fd, .events = POLLIN}};
        (void)ppoll(doors, G_N_ELEMENTS(doors), &(struct timespec){.tv_nsec = left_ns}, NULL);
    }
}

static void *run(void *context)
{
    struct http *http = context;
    while (!http->has_stopped) {
        int64_t start_ns = clock_steady_ns();
        (void)lws_service(http->context, 0);
        if (http->lobby.is_ready) {
            http->lobby.is_ready = false;
            lobby_serve(http);
        }
        if (http->lobby.has_resumed) {
            http->lobby.has_resumed = false;
            lobby_resume(http);
        }
        rest(http, start_ns);
    }
    return NULL;
}

struct http *http_new(const struct http_options *options, struct error *err)
{
    struct http *http = g_new0(struct http, 1);
    http->ticks = g_sequence_new(NULL);
    http->listen_fd = http->epoll_fd = http->lobby.epoll_fd = http->dead_fd = -1;
    http->accept = (struct task){.run = accept_some, .context = http};
    http->stop = (struct task){.run = stop, .context = http};
    http->outgoing = g_byte_array_set_size(g_byte_array_new(), LWS_PRE);
    http->options = *options;
    if (!settings_read(http, err)) {
        tear_down(http);
        return NULL;
    }
    return http;
}

bool http_start(struct http *http, struct mailbox *mailbox, const struct http_route *routes,
                struct error *err)
{
    http->routes = routes;
    http->mailbox = mailbox;
    http->listen_fd = listener_open(&http->address, http->options.listen_flag, err);
    const char *scheme = http->tls != NULL ? "https://" : "http://";
    g_autofree char *address = listener_describe(&http->address);
    g_autofree char *local = listener_describe_local(&http->address);
    http->url = g_strconcat(scheme, address, NULL);
    http->own_url = g_strconcat(scheme, local, NULL);
    http->has_thread = http->listen_fd >= 0 && set_up(http, err) &&
                       thread_start(&http->thread, "http", run, http, err);
    return http->has_thread;
}

const char *http_url(const struct http *http)
{
    return http->url;
}

const char *http_own_url(const struct http *http)
{
    return http->own_url;
}

void http_stop(struct http *http)
{
    if (http == NULL) {
        return;
    }
    if (http->has_thread) {
        mailbox_post(http->mailbox, &http->stop);
        pthread_join(http->thread, NULL);
    }
    tear_down(http);
}
