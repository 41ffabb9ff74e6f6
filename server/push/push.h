/* Requests of other programs' exporters: many, small and frequent. The HTTP thread gathers a body,
 * a worker makes frames of it, and the store syncs those together with the collectors'. The answer
 * follows once they are durable. */
#ifndef SERVER_PUSH_PUSH_H
#define SERVER_PUSH_PUSH_H

#include "common/http/http.h"
#include "server/control/sentry.h"
#include "server/import/intake.h"
#include "server/push/clients.h"
#include "server/workers/workers.h"

enum push_protocol {
    PUSH_OTLP_TRACES,
    PUSH_OTLP_LOGS,
    PUSH_OTLP_METRICS,
    PUSH_PYROSCOPE,
    PUSH_PROTOCOLS,
};

/* The routes' context. */
struct pushes {
    struct store *store;
    struct mailbox *mailbox;
    struct control *control;
    struct workers *workers; /* Stop them after the connections are closed, and before the store. */
    struct push_clients clients;

    /* The HTTP thread's. They start as zeros. */
    struct push_counts {
        uint64_t stored;
        uint64_t refused;
        uint64_t deferred; /* Told to come again. */
        uint64_t skipped_records;
        int64_t logged_ns; /* By the steady clock. */
    } counts[PUSH_PROTOCOLS];
};

bool pushes_start(struct pushes *pushes, struct error *err);
void pushes_write_metrics(const struct pushes *pushes, GString *out);

/* What a route knows of its protocol. Each function is given the route's own `request`. */
struct push_kind {
    enum push_protocol protocol;
    /* On a worker. The body is unpacked. */
    bool (*read)(void *request, struct text body, int64_t now_ns, const struct event_sink *sink,
                 struct error *err);
    /* These two reply. `remarks` says what was skipped or changed, and is NULL if nothing was. */
    void (*accept)(void *request, struct http_conn *conn, uint64_t skipped, const char *remarks);
    void (*refuse)(void *request, struct http_conn *conn, enum http_refusal status,
                   const char *message);
    void (*release)(void *request);
};

enum push_encoding {
    PUSH_PROTOBUF,
    PUSH_JSON,
    PUSH_OTHER,
};

/* By the request's Content-Type. */
enum push_encoding push_encoding_of(const struct http_conn *conn);

/* Refuses in JSON, with the members of the protocol, `code` (which is JSON) and `message`, and the
 * `error` of our other routes. */
void push_refuse_in_json(struct http_conn *conn, enum http_refusal status, const char *code,
                         const char *message);

/* Takes the request, and sees to its reply. `unsupported` refuses it at once, unless it is NULL. */
void push_open(struct pushes *pushes, const struct push_kind *kind, void *request,
               struct http_conn *conn, const char *unsupported);

#endif
