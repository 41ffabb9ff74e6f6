/* libnats 3.4 has no call to leave a node, nor one that gives its socket. */
#include "server/cluster/nats/connection.h"

#include <fcntl.h>
#include <glib.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static bool has_address(int fd, const char *ip, int port)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[NI_MAXHOST];
    char service[NI_MAXSERV];
    return getsockname(fd, (struct sockaddr *)&address, &size) == 0 &&
           getnameinfo((struct sockaddr *)&address, size, host, sizeof host, service,
                       sizeof service, NI_NUMERICHOST | NI_NUMERICSERV) == 0 &&
           strcmp(host, ip) == 0 && g_ascii_strtoll(service, NULL, 10) == port;
}

static void shut_if_at(int fd, const char *ip, int port)
{
    if (!has_address(fd, ip, port)) {
        return;
    }
    /* Another thread may close it, and give its number to something else. */
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0) {
        if (has_address(copy, ip, port)) {
            (void)shutdown(copy, SHUT_RDWR);
        }
        (void)close(copy);
    }
}

void connection_drop(natsConnection *connection)
{
    char *ip = NULL;
    int port = 0;
    if (natsConnection_GetLocalIPAndPort(connection, &ip, &port) != NATS_OK) {
        return;
    }
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
    for (const char *name; descriptors != NULL && (name = g_dir_read_name(descriptors)) != NULL;) {
        shut_if_at((int)g_ascii_strtoll(name, NULL, 10), ip, port);
    }
    free(ip);
}
