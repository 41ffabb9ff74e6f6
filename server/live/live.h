/* Subscriptions, /api/v1/subscribe. It runs on the HTTP thread. A subscriber is a place in the log
 * with at most one message, which is made only once the one before has left, so a slow one holds
 * no more memory than a fast one and no file. While they are few, the next is made meanwhile. */
#ifndef SERVER_LIVE_LIVE_H
#define SERVER_LIVE_LIVE_H

#include "server/workers/barrier.h"

/* The feeds of subscribers that wait for a worker. */
struct live_line {
    GQueue feeds;
    uint64_t turns;
    size_t parties; /* From this line, that have a worker. */
};

struct live {
    struct store *store;
    struct barrier *barrier;
    struct mailbox *mailbox;
    struct workers *workers;
    size_t idle_workers;
    GQueue subscribers;

    struct store_positions ends; /* As far as they are to read for now. */
    int64_t woken_ns;
    struct task wake;
    struct live_line following;
    /* In a cluster, those that are behind. They may wait for S3, so they never take all workers. */
    struct live_line lagging;
    struct task dispatch;
};

/* Before the store opens. The caller then sets `store`, `barrier`, `workers` and `idle_workers`. */
void live_init(struct live *live, struct mailbox *mailbox);
/* The route; its context is a struct live. */
bool live_open(void *context, struct http_conn *conn, struct error *err);
/* From any thread. */
void live_note_growth(struct live *live);

#endif
