/* POST /api/v1/import. Each import has a thread of its own, so a slow one holds up nothing. */
#ifndef SERVER_IMPORT_IMPORT_H
#define SERVER_IMPORT_IMPORT_H

#include "common/http/http.h"
#include "server/control/control.h"
#include "server/store/store.h"

/* The route's context. */
struct imports {
    struct store *store;
    struct mailbox *mailbox;
    struct control *control;
    GQueue running; /* Starts as zeros. Past their limits, further ones are refused as busy. */
    /* Those that have ended. */
    uint64_t stored;
    uint64_t refused;
    uint64_t failed; /* By the disk's fault. */
};

bool imports_open(void *context, struct http_conn *conn, struct error *err);
/* Waits for the threads. Call it after the connections are closed, and before the store is. The
 * mailbox then holds the tasks that free them. */
void imports_stop(struct imports *imports);

#endif
