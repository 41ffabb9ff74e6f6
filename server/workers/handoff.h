/* For a route whose answer has to wait, as for the disk: a worker makes the body, and the HTTP
 * thread sends it if the client is still there. Routes that read events use query/query.h. */
#ifndef SERVER_WORKERS_HANDOFF_H
#define SERVER_WORKERS_HANDOFF_H

#include "common/http/http.h"
#include "server/workers/workers.h"

struct handoffs {
    struct workers *workers;
    size_t count; /* Under way. The route bounds it. */
};

struct handoff_kind {
    /* On a worker, also if the client has left. Returns the body, or fails with NULL. */
    GString *(*answer)(void *request, struct error *err);
    /* On the HTTP thread, after the reply. */
    void (*release)(void *request);
    const char *content_type;
    bool is_large; /* It is then refused unless http_check_room(). */
};

/* Takes the request, and sees to its reply. */
void handoff_submit(struct handoffs *handoffs, const struct handoff_kind *kind, void *request,
                    struct http_conn *conn);

#endif
