/* TLS in front of libwebsockets. A tunnel joins a client's socket, the wire, to one end of a socket
 * pair, and the other end is served like any client without TLS. The library's own TLS would not
 * survive the sockets' being read by lobby.c and raw.c.
 *
 * A tunnel has no buffer and no timer. It only peeks at what it cannot pass on yet, so a slow side
 * holds the other back; and it ends when the served end closes, so the server's timeouts cover a
 * handshake too. All of it runs on the HTTP thread. */
#ifndef COMMON_HTTP_TLS_H
#define COMMON_HTTP_TLS_H

#include "common/http/certificate.h"

struct tls;

struct tls *tls_new(struct error *err);
/* Passes on what it can without waiting, and closes every tunnel. Accepts NULL. */
void tls_free(struct tls *tls);

/* Readable when tls_serve() has work. */
int tls_fd(const struct tls *tls);
/* Returns whether it may have left some. */
bool tls_serve(struct tls *tls);

/* Whether any tunnel has output that the kernel has yet to take. Accepts NULL. */
bool tls_has_output(const struct tls *tls);
uint64_t tls_failed_handshakes(const struct tls *tls);

/* Counted: it stays good, also after it has closed, until its last holder releases it. */
struct tunnel;

/* Takes the wire, and gives the end to serve. The caller holds the result. NULL on failure. */
struct tunnel *tunnel_open(struct tls *tls, const struct certificate *certificate, int wire_fd,
                           int *served_fd);
/* Both accept NULL. */
struct tunnel *tunnel_hold(struct tunnel *tunnel);
void tunnel_release(struct tunnel *tunnel);

/* -1 once it has closed. */
int tunnel_wire_fd(const struct tunnel *tunnel);
const char *tunnel_peer(const struct tunnel *tunnel);

#endif
