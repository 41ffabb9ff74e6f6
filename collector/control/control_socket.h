/* The socket on which `emit`, `flush` and `status` reach the collector. Never blocks.
 *
 * It answers as nanomsg's REP does, without the library. Any user may connect, and that one aborts
 * the process on a wrong byte or a failed bind, and has no limit on connections. */
#ifndef COLLECTOR_CONTROL_CONTROL_SOCKET_H
#define COLLECTOR_CONTROL_CONTROL_SOCKET_H

#include "common/base/error.h"

#include <glib.h>
#include <stdint.h>

struct control_socket;

/* The caller holds the directory's lock, and keeps `dir_fd` open. */
struct control_socket *control_socket_open(int dir_fd, struct error *err);
void control_socket_free(struct control_socket *control);

/* Readable while there is something to serve. */
int control_socket_fd(const struct control_socket *control);

/* Appends to `reply`. */
typedef void control_answer(void *context, const uint8_t *request, size_t size, GByteArray *reply);

/* Does a bounded amount of work, in which it answers at most one request. */
void control_socket_serve(struct control_socket *control, control_answer *answer, void *context);

#endif
