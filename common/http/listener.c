#include "common/http/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib.h>
#include <netdb.h>
#include <stdint.h>
#include <unistd.h>

static int resolve(char *host, const char *port, struct listen_address *address)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const char *name = host;
    if (host[0] == '[') {
        host[strlen(host) - 1] = '\0';
        name++;
        hints.ai_family = AF_INET6;
        hints.ai_flags |= AI_NUMERICHOST;
    } else if (host[0] == '\0') {
        name = "0.0.0.0";
    } else if (g_ascii_strcasecmp(host, "localhost") == 0) {
        name = "127.0.0.1"; /* Which is where clients look by default. */
    }
    struct addrinfo *found = NULL;
    int cause = getaddrinfo(name, port, &hints, &found);
    if (cause == 0) {
        memcpy(&address->v6, found->ai_addr, MIN(found->ai_addrlen, sizeof address->v6));
        g_strlcpy(address->name, name, sizeof address->name);
        freeaddrinfo(found);
    }
    return cause;
}

bool listener_parse(const char *text, const char *flag, struct listen_address *address,
                    struct error *err)
{
    g_autofree char *host = g_strstrip(g_strdup(text));
    char *colon = strrchr(host, ':');
    if (colon != NULL) {
        *colon = '\0';
    }
    bool is_host = host[0] == '[' ? g_str_has_suffix(host, "]") : strchr(host, ':') == NULL;
    if (colon == NULL || !is_host ||
        !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, NULL, NULL)) {
        return error_set(err, ERROR_INVALID,
                         "%s is '%s'; write HOST:PORT, such as 127.0.0.1:7717 or [::1]:7717", flag,
                         text);
    }
    int cause = resolve(host, colon + 1, address);
    return cause == 0 || error_set(err, ERROR_INVALID, "%s is '%s', whose host has no address: %s",
                                   flag, text, gai_strerror(cause));
}

static bool is_v6(const struct listen_address *address)
{
    return address->any.sa_family == AF_INET6;
}

bool listener_is_loopback(const struct listen_address *address)
{
    return is_v6(address)
               ? IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr)
               : ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

char *listener_describe(const struct listen_address *address)
{
    char host[INET6_ADDRSTRLEN];
    if (is_v6(address)) {
        (void)inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
        return g_strdup_printf("[%s]:%u", host, ntohs(address->v6.sin6_port));
    }
    (void)inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
    return g_strdup_printf("%s:%u", host, ntohs(address->v4.sin_port));
}

char *listener_describe_local(const struct listen_address *address)
{
    bool is_all = is_v6(address) ? IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)
                                 : address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
    uint16_t port = ntohs(is_v6(address) ? address->v6.sin6_port : address->v4.sin_port);
    return is_all ? g_strdup_printf("127.0.0.1:%u", port) : listener_describe(address);
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

int listener_open(struct listen_address *address, const char *flag, struct error *err)
{
    g_autofree char *wanted = listener_describe(address);
    socklen_t size = is_v6(address) ? sizeof address->v6 : sizeof address->v4;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* [::] takes IPv4 too, whatever the system's default. */
    if (fd >= 0 && set_option(fd, SOL_SOCKET, SO_REUSEADDR, true) &&
        (!is_v6(address) || set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, false)) &&
        bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &size) == 0) {
        return fd;
    }
    if (errno == EADDRINUSE) {
        error_set(err, ERROR_BUSY,
                  "cannot listen on %s: the address is already in use; stop the program that has "
                  "it or choose another %s",
                  wanted, flag);
    } else {
        error_from_errno(err, "cannot listen on %s", wanted);
    }
    if (fd >= 0) {
        (void)close(fd);
    }
    return -1;
}
