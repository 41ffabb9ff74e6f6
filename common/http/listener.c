#include "common/http/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib.h>
#include <stdint.h>
#include <unistd.h>

static bool parse_host(char *host, uint16_t port, struct listen_address *address, bool *is_loopback)
{
    size_t size = strlen(host);
    if (size > 2 && host[0] == '[' && host[size - 1] == ']') {
        host[size - 1] = '\0';
        address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        bool parsed = inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
        *is_loopback = IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
        return parsed;
    }
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    const char *dotted = g_ascii_strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    *is_loopback = inet_pton(AF_INET, dotted, &address->v4.sin_addr) == 1 &&
                   ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strchr(host, ':') == NULL;
}

bool listener_parse(const char *text, struct listen_address *address, struct error *err)
{
    g_autofree char *host = g_strstrip(g_strdup(text));
    char *colon = strrchr(host, ':');
    guint64 port = 0;
    bool is_loopback = false;
    if (colon != NULL) {
        *colon = '\0';
    }
    if (colon == NULL || !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, &port, NULL) ||
        !parse_host(host, (uint16_t)port, address, &is_loopback)) {
        return error_set(err, ERROR_INVALID,
                         "--listen is '%s'; write HOST:PORT, such as 127.0.0.1:7717 or [::1]:7717",
                         text);
    }
    if (!is_loopback) {
        return error_set(err, ERROR_INVALID,
                         "--listen is '%s', but the server has no authentication and listens on "
                         "loopback only; use 127.0.0.1, localhost or [::1]",
                         text);
    }
    return true;
}

static char *describe(const struct listen_address *address)
{
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET6) {
        (void)inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
        return g_strdup_printf("[%s]:%u", host, ntohs(address->v6.sin6_port));
    }
    (void)inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
    return g_strdup_printf("%s:%u", host, ntohs(address->v4.sin_port));
}

int listener_open(const struct listen_address *address, char **url, struct error *err)
{
    g_autofree char *wanted = describe(address);
    struct listen_address bound = *address;
    socklen_t size = address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
    int on = 1;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &bound.any, &size) == 0) {
        g_autofree char *got = describe(&bound);
        *url = g_strconcat("http://", got, NULL);
        return fd;
    }
    if (errno == EADDRINUSE) {
        error_set(err, ERROR_BUSY,
                  "cannot listen on %s: the address is already in use; stop the program that has "
                  "it or choose another --listen",
                  wanted);
    } else {
        error_from_errno(err, "cannot listen on %s", wanted);
    }
    if (fd >= 0) {
        (void)close(fd);
    }
    return -1;
}
