#include "common/http/tls.h"

#include "common/base/log.h"

#include <errno.h>
#include <glib.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    RECORD_BYTES = 16 << 10,
    EVENTS_AT_ONCE = 64,
    LINGER_MS = 60000, /* For a client to take what was left when the served end closed. */
};

struct tls {
    int epoll_fd;
    GQueue tunnels; /* The open ones, each of which it holds. */
    uint64_t failed_handshakes;
    uint8_t record[RECORD_BYTES];
};

struct tunnel {
    struct tls *tls;
    GList place;
    SSL *session;
    int wire_fd;
    int inner_fd;
    bool is_shaken;
    bool has_input_ended;
    bool has_output_ended;
    char peer[INET6_ADDRSTRLEN];
};

struct tls *tls_new(struct error *err)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);
    if (fd < 0) {
        error_from_errno(err, "cannot watch connections with TLS");
        return NULL;
    }
    struct tls *tls = g_new0(struct tls, 1);
    tls->epoll_fd = fd;
    return tls;
}

int tls_fd(const struct tls *tls)
{
    return tls->epoll_fd;
}

bool tls_has_output(const struct tls *tls)
{
    for (GList *place = tls == NULL ? NULL : tls->tunnels.head; place != NULL;
         place = place->next) {
        const struct tunnel *tunnel = place->data;
        if (recv(tunnel->inner_fd, &(char){0}, 1, MSG_PEEK) > 0) {
            return true;
        }
    }
    return false;
}

uint64_t tls_failed_handshakes(const struct tls *tls)
{
    return tls->failed_handshakes;
}

struct tunnel *tunnel_hold(struct tunnel *tunnel)
{
    return tunnel == NULL ? NULL : g_rc_box_acquire(tunnel);
}

void tunnel_release(struct tunnel *tunnel)
{
    if (tunnel != NULL) {
        g_rc_box_release(tunnel);
    }
}

int tunnel_wire_fd(const struct tunnel *tunnel)
{
    return tunnel->wire_fd;
}

const char *tunnel_peer(const struct tunnel *tunnel)
{
    return tunnel->peer;
}

static void close_tunnel(struct tunnel *tunnel)
{
    ERR_clear_error();
    SSL_free(tunnel->session);
    (void)close(tunnel->wire_fd);
    (void)close(tunnel->inner_fd);
    tunnel->wire_fd = -1;
    g_queue_unlink(&tunnel->tls->tunnels, &tunnel->place);
    tunnel_release(tunnel);
}

static bool watch(struct tunnel *tunnel, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET, .data.ptr = tunnel};
    return epoll_ctl(tunnel->tls->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

static void note_peer(struct tunnel *tunnel)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    if (getpeername(tunnel->wire_fd, (struct sockaddr *)&address, &size) == 0) {
        (void)getnameinfo((struct sockaddr *)&address, size, tunnel->peer, sizeof tunnel->peer,
                          NULL, 0, NI_NUMERICHOST);
    }
}

struct tunnel *tunnel_open(struct tls *tls, const struct certificate *certificate, int wire_fd,
                           int *served_fd)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
        (void)close(wire_fd);
        return NULL;
    }
    struct tunnel *tunnel = g_rc_box_new0(struct tunnel);
    tunnel->tls = tls;
    tunnel->place.data = tunnel;
    tunnel->session = certificate_begin_session(certificate, wire_fd);
    tunnel->wire_fd = wire_fd;
    tunnel->inner_fd = pair[0];
    note_peer(tunnel);
    g_queue_push_tail_link(&tls->tunnels, &tunnel->place);
    if (tunnel->session == NULL || !watch(tunnel, wire_fd) || !watch(tunnel, pair[0])) {
        close_tunnel(tunnel);
        (void)close(pair[1]);
        return NULL;
    }
    *served_fd = pair[1];
    return tunnel_hold(tunnel);
}

static bool must_wait(const struct tunnel *tunnel, int result)
{
    int cause = SSL_get_error(tunnel->session, result);
    return cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE;
}

/* The rest of the request is read first, or closing would reset the connection. */
static void answer_plain_request(struct tunnel *tunnel)
{
    static const char answer[] =
        "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
        "{\"error\":{\"code\":\"invalid\",\"message\":\"this port serves TLS; use https://\"}}\n";
    (void)recv(tunnel->wire_fd, tunnel->tls->record, RECORD_BYTES, 0);
    (void)send(tunnel->wire_fd, answer, strlen(answer), MSG_NOSIGNAL);
}

static void fail_handshake(struct tunnel *tunnel)
{
    /* A client that only left, as a check of the port does, leaves no error. */
    if (ERR_peek_error() == 0) {
        return;
    }
    if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST) {
        answer_plain_request(tunnel);
    }
    tunnel->tls->failed_handshakes++;
    log_warn("the TLS handshake with %s failed: %s", tunnel->peer, certificate_take_failure());
}

/* These three return false if the tunnel is broken. */

static bool shake_hands(struct tunnel *tunnel)
{
    int result = SSL_do_handshake(tunnel->session);
    tunnel->is_shaken = result == 1;
    if (tunnel->is_shaken || must_wait(tunnel, result)) {
        return true;
    }
    fail_handshake(tunnel);
    return false;
}

static bool pass_input(struct tunnel *tunnel)
{
    uint8_t *record = tunnel->tls->record;
    while (!tunnel->has_input_ended) {
        int size = SSL_peek(tunnel->session, record, RECORD_BYTES);
        if (size <= 0 && SSL_get_error(tunnel->session, size) != SSL_ERROR_ZERO_RETURN) {
            return must_wait(tunnel, size);
        }
        if (size <= 0) {
            tunnel->has_input_ended = true;
            return shutdown(tunnel->inner_fd, SHUT_WR) == 0;
        }
        ssize_t sent = send(tunnel->inner_fd, record, (size_t)size, MSG_NOSIGNAL);
        if (sent < 0) {
            /* If the served end has closed, what it wrote before must still go out. */
            tunnel->has_input_ended = errno != EAGAIN;
            return true;
        }
        (void)SSL_read(tunnel->session, record, (int)sent);
    }
    return true;
}

static bool end_output(struct tunnel *tunnel)
{
    /* A stream that was cut ends in a reset, and must not be declared whole first. */
    struct linger linger = {0};
    socklen_t size = sizeof linger;
    (void)getsockopt(tunnel->wire_fd, SOL_SOCKET, SO_LINGER, &linger, &size);
    if (linger.l_onoff != 0) {
        return false;
    }
    int result = SSL_shutdown(tunnel->session);
    if (result < 0) {
        return must_wait(tunnel, result);
    }
    tunnel->has_output_ended = true;
    return shutdown(tunnel->wire_fd, SHUT_WR) == 0;
}

static bool pass_output(struct tunnel *tunnel)
{
    uint8_t *record = tunnel->tls->record;
    while (!tunnel->has_output_ended) {
        ssize_t size = recv(tunnel->inner_fd, record, RECORD_BYTES, MSG_PEEK);
        if (size < 0 && errno == EAGAIN) {
            return true;
        }
        if (size <= 0) {
            return end_output(tunnel);
        }
        int sent = SSL_write(tunnel->session, record, (int)size);
        if (sent <= 0) {
            return must_wait(tunnel, sent);
        }
        (void)recv(tunnel->inner_fd, record, (size_t)sent, 0);
    }
    return true;
}

static bool is_unserved(const struct tunnel *tunnel)
{
    return send(tunnel->inner_fd, "", 0, MSG_NOSIGNAL) < 0;
}

/* One side has hung up. Unless the wire has failed, the client gets a while to take the rest. */
static bool may_linger(const struct tunnel *tunnel)
{
    unsigned linger_ms = LINGER_MS;
    (void)setsockopt(tunnel->wire_fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &linger_ms, sizeof linger_ms);
    int failure = 0;
    socklen_t size = sizeof failure;
    return getsockopt(tunnel->wire_fd, SOL_SOCKET, SO_ERROR, &failure, &size) == 0 && failure == 0;
}

/* Returns false when the tunnel has nothing more to do. */
static bool pass(struct tunnel *tunnel, uint32_t events)
{
    if (!tunnel->is_shaken && !shake_hands(tunnel)) {
        return false;
    }
    if (!tunnel->is_shaken) {
        return recv(tunnel->inner_fd, tunnel->tls->record, 1, MSG_PEEK) < 0 && errno == EAGAIN;
    }
    if (!pass_input(tunnel) || !pass_output(tunnel)) {
        return false;
    }
    if (tunnel->has_output_ended && is_unserved(tunnel)) {
        return false;
    }
    return (events & (EPOLLHUP | EPOLLERR)) == 0 || may_linger(tunnel);
}

bool tls_serve(struct tls *tls)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(tls->epoll_fd, events, EVENTS_AT_ONCE, 0);
    /* A tunnel may have an event for each of its sockets, and close on the first. */
    for (int i = 0; i < count; i++) {
        tunnel_hold(events[i].data.ptr);
    }
    for (int i = 0; i < count; i++) {
        struct tunnel *tunnel = events[i].data.ptr;
        if (tunnel->wire_fd >= 0 && !pass(tunnel, events[i].events)) {
            close_tunnel(tunnel);
        }
        tunnel_release(tunnel);
    }
    return count == EVENTS_AT_ONCE;
}

void tls_free(struct tls *tls)
{
    if (tls == NULL) {
        return;
    }
    for (struct tunnel *tunnel; (tunnel = g_queue_peek_head(&tls->tunnels)) != NULL;) {
        if (tunnel->is_shaken) {
            (void)pass_output(tunnel);
        }
        close_tunnel(tunnel);
    }
    (void)close(tls->epoll_fd);
    g_free(tls);
}
