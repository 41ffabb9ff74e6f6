/* The listening socket. */
#ifndef COMMON_HTTP_LISTENER_H
#define COMMON_HTTP_LISTENER_H

#include "common/base/error.h"

#include <netinet/in.h>

struct listen_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
};

/* `HOST:PORT`, where the host is `localhost` or a loopback address. */
bool listener_parse(const char *text, struct listen_address *address, struct error *err);

/* Returns a socket that does not block, or -1. Sets `*url`, which the caller frees. */
int listener_open(const struct listen_address *address, char **url, struct error *err);

#endif
