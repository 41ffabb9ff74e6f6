#include "server/workers/handoff.h"

struct handoff {
    struct handoffs *handoffs;
    const struct handoff_kind *kind;
    void *request;
    struct http_conn *conn; /* NULL once the client has left. */
    struct job job;
    GString *body; /* NULL if it failed. */
    struct error err;
};

static void work(void *context, struct bench *bench G_GNUC_UNUSED)
{
    struct handoff *handoff = context;
    handoff->body = handoff->kind->answer(handoff->request, &handoff->err);
}

static void reply(struct handoff *handoff)
{
    if (handoff->body != NULL &&
        (!handoff->kind->is_large || http_check_room(handoff->conn, 0, &handoff->err))) {
        http_reply(handoff->conn, handoff->kind->content_type, g_steal_pointer(&handoff->body));
    } else {
        http_reply_error(handoff->conn, &handoff->err);
    }
}

static void finish(void *context)
{
    struct handoff *handoff = context;
    if (handoff->conn != NULL) {
        reply(handoff);
    }
    if (handoff->body != NULL) {
        g_string_free(handoff->body, TRUE);
    }
    handoff->handoffs->count--;
    handoff->kind->release(handoff->request);
    g_free(handoff);
}

static void on_closed(void *state)
{
    struct handoff *handoff = state;
    handoff->conn = NULL;
}

void handoff_submit(struct handoffs *handoffs, const struct handoff_kind *kind, void *request,
                    struct http_conn *conn)
{
    static const struct http_handler handler = {.closed = on_closed};
    struct handoff *handoff = g_new(struct handoff, 1);
    *handoff = (struct handoff){handoffs, kind, request, conn,
                                .job = {work, {.run = finish, .context = handoff}}};
    handoffs->count++;
    http_attach(conn, &handler, handoff);
    workers_submit(handoffs->workers, &handoff->job);
}
