/* Where the link leads, and what it takes to be let in there. One thread at a time. */
#ifndef COLLECTOR_UPLINK_ENDPOINT_H
#define COLLECTOR_UPLINK_ENDPOINT_H

#include "collector/uplink/trust.h"

#include <stdbool.h>

/* Starts zeroed. */
struct endpoint {
    char *url; /* With a scheme. */
    char *host;
    int port;
    char *authority; /* For the Host header. */
    char *path;
    char *token;         /* May be NULL. */
    struct trust *trust; /* NULL without TLS. */

    const struct credentials *credentials;
    bool rereads_token;
    bool rereads_ca;
};

/* Borrows the credentials. Call endpoint_clear() either way. */
bool endpoint_init(struct endpoint *endpoint, const char *url,
                   const struct credentials *credentials, struct error *err);
void endpoint_clear(struct endpoint *endpoint);

/* Reads the credentials' files, before each connection. They need not be there at the start: they
 * may yet appear or be mended, and events are spooled meanwhile. */
bool endpoint_refresh(struct endpoint *endpoint, struct error *err);

/* For g_free(): why a connection failed, and what to try. `status` is that of the HTTP answer, or
 * 0; `words` are libwebsockets', and may be NULL. */
char *endpoint_explain(const struct endpoint *endpoint, unsigned status, const char *words);

#endif
