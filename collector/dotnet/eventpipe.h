/* One EventPipe session: a set of providers in a runtime, and the stream of their events. Nothing
 * here waits. A runtime ends a session itself once nobody reads it. */
#ifndef COLLECTOR_DOTNET_EVENTPIPE_H
#define COLLECTOR_DOTNET_EVENTPIPE_H

#include "common/formats/nettrace/stream.h"

#include <sys/types.h>

struct session_order {
    GPtrArray *providers; /* Not empty. */
    bool has_events;      /* As against only the names of methods. */
    bool has_stacks;
    bool has_rundown; /* As it stops, the runtime lists all its methods. */
};

enum session_state {
    SESSION_STARTING,
    SESSION_STREAMING,
    SESSION_STOPPING,
    /* The rest are final. */
    SESSION_STOPPED,
    SESSION_SHUT_DOWN, /* By the runtime, as its program exits. */
    SESSION_BROKEN,    /* The process has died. */
    SESSION_FAILED,
};

struct eventpipe;

/* Keeps a reference to the providers. */
struct eventpipe *eventpipe_start(pid_t pid, struct session_order order,
                                  struct nettrace_listener listener, struct error *err);
/* Accepts NULL. */
void eventpipe_free(struct eventpipe *session);

/* Asks the runtime to send the rest and end it. */
void eventpipe_stop(struct eventpipe *session);

/* Readable when there is work. */
int eventpipe_fd(const struct eventpipe *session);
/* Passes on what has come, up to a share of work. Returns false if more is waiting. */
bool eventpipe_read(struct eventpipe *session);

enum session_state eventpipe_state(const struct eventpipe *session);
/* Of one that has failed. */
const struct error *eventpipe_error(const struct eventpipe *session);

#endif
