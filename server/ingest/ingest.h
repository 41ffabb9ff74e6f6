/* The collectors' links, /api/v1/ingest. It runs on the HTTP thread.
 *
 * A link is paused while 8 MiB of its messages wait for the disk, or all links' take 64 MiB. A
 * message that is longer than one read reserves its share of that before more of it is read, and
 * may then always finish. Reservations leave a quarter to small messages, and one that is not being
 * filled goes to a link that waits. A link also rests between its turns, and while it is ahead of
 * `host_rate` (pace.h). */
#ifndef SERVER_INGEST_INGEST_H
#define SERVER_INGEST_INGEST_H

#include "common/base/metrics.h"
#include "common/http/http.h"
#include "server/control/control.h"
#include "server/store/store.h"

struct ingest;

/* The census may be NULL. */
struct ingest *ingest_new(struct store *store, struct mailbox *mailbox, struct barrier *barrier,
                          struct control *control, struct census *census, uint64_t host_rate);
/* After the links have closed, the store has finished and the mailbox has run. Accepts NULL. */
void ingest_free(struct ingest *ingest);

/* The route; its context is the ingest. */
bool ingest_open(void *context, struct http_conn *conn, struct error *err);

/* These tell of the links of all servers. */

/* The names of the hosts that are connected, as a set that the caller frees. */
GHashTable *ingest_copy_connected(const struct ingest *ingest);
/* The route /api/v1/hosts; its context is the ingest. */
bool ingest_open_hosts(void *context, struct http_conn *conn, struct error *err);

/* Of frames. */
struct ingest_counts {
    uint64_t duplicate;
    uint64_t invalid;
    uint64_t unwritten;
    struct metrics_timing until_durable;
    size_t waiting_bytes;
};

struct ingest_counts ingest_counts(const struct ingest *ingest);

#endif
