/* One connection to the local socket, framed as control.proto says. Never blocks. */
#ifndef COLLECTOR_CONTROL_CALLER_H
#define COLLECTOR_CONTROL_CALLER_H

#include "collector/control/control_socket.h"

enum caller_stage {
    CALLER_GREETING,
    CALLER_HEAD,
    CALLER_BODY,
};

struct caller {
    int fd;
    enum caller_stage stage; /* What is to be read next. */
    bool is_sending;         /* Until that is done, nothing is read. */
    GByteArray *bytes;       /* As long as what is being sent or read. */
    size_t done_bytes;

    /* For its owner. */
    GList place;
    int64_t active_ns;
};

/* Takes the descriptor, which does not block. */
struct caller *caller_new(int fd);
void caller_free(struct caller *caller);

/* Sends and reads what it can, and answers at most one request. False if the other end has left,
 * or has broken the protocol. */
bool caller_serve(struct caller *caller, control_answer *answer, void *context, bool *has_answered);

#endif
