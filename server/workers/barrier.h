/* store_catch_up() for routes that answer on the HTTP thread, which must not wait for it. Their
 * requests are put off while a thread of its own catches up, once for all that have come. */
#ifndef SERVER_WORKERS_BARRIER_H
#define SERVER_WORKERS_BARRIER_H

#include "common/http/http.h"
#include "server/workers/workers.h"

struct barrier {
    struct store *store;
    struct http *http;       /* NULL once it has stopped. */
    struct workers *workers; /* NULL unless the store is shared. */
    struct job job;
    /* Rounds count from 1, and one runs at a time. */
    uint64_t wanted_round;
    uint64_t started_round;
    uint64_t ended_round;
    struct error running; /* The worker's. */
    struct error outcome; /* Of the last that ended. */
    /* Likewise for the board, which a round waits for only if a request needs it. */
    bool wants_board;
    bool is_with_board;
    struct error board_running;
    struct error board_outcome;
};

bool barrier_start(struct barrier *barrier, struct store *store, struct http *http,
                   struct mailbox *mailbox, struct error *err);
/* After http_stop(). The mailbox must run once more before it is freed. It may be zeroed. */
void barrier_stop(struct barrier *barrier);

/* For the open() of a GET. True if the store has all that was acknowledged before the request came.
 * Otherwise open() must fail at once: it is then called again later, or the error is the reply. */
bool barrier_pass(struct barrier *barrier, struct http_conn *conn, struct error *err);
/* The same, and the board's watchers have seen all that was written, and their tasks have run. */
bool barrier_pass_with_board(struct barrier *barrier, struct http_conn *conn, struct error *err);

#endif
