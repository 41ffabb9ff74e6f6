/* A client of the local collector (proto/control.proto). One thread at a time. */
#ifndef CLIENTS_CLI_CLIENT_CONTROL_H
#define CLIENTS_CLI_CLIENT_CONTROL_H

#include "common/base/error.h"
#include "proto/control.pb-c.h"

#include <sys/types.h>

/* Whether a collector is there, without waiting for it or starting a thread. ERROR_NOT_FOUND if
 * there is none, also where a killed one has left its socket. */
bool control_is_listening(const char *run_dir, struct error *err);
/* Whether it is another user's and not root's, and so cannot read the pools that we make. */
bool control_is_foreign(const char *run_dir, uid_t *owner);

struct control;

/* `run_dir` must outlive it. */
struct control *control_open(const char *run_dir, struct error *err);
/* Accepts NULL. */
void control_close(struct control *control);

/* Does not block. It replaces a request that is still unanswered. The collector may get it more
 * than once. */
bool control_send(struct control *control, const Tailrace__Request *request, struct error *err);

/* The reply lasts until the next one. ERROR_BUSY if none came in `wait_ns`, after which the caller
 * may wait again. Where no collector has answered yet and none is listening, it fails at once;
 * one that has answered before may be restarting, and gets the whole wait. */
const Tailrace__Reply *control_receive(struct control *control, int64_t wait_ns, struct error *err);

/* After a reply, gives up our place at the collector until the next request. */
void control_hang_up(struct control *control);

/* Sends and receives. */
const Tailrace__Reply *control_call(struct control *control, const Tailrace__Request *request,
                                    int64_t wait_ns, struct error *err);

/* Has the collector drain now, so that a command which is typed next finds the last samples too.
 * A failure is only noted. */
void control_hasten(const char *run_dir);

#endif
