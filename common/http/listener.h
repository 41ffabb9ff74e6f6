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
    char name[256]; /* The host, as it was typed. */
};

/* `HOST:PORT`. A name is looked up, and no host means 0.0.0.0. `flag` is for messages. */
bool listener_parse(const char *text, const char *flag, struct listen_address *address,
                    struct error *err);

bool listener_is_loopback(const struct listen_address *address);

/* Returns a socket that does not block, or -1. A port of 0 becomes the one that it got. */
int listener_open(struct listen_address *address, const char *flag, struct error *err);

/* `HOST:PORT`, for g_free(). The second gives loopback in place of all addresses. */
char *listener_describe(const struct listen_address *address);
char *listener_describe_local(const struct listen_address *address);

#endif
