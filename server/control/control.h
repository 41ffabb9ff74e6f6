/* Recordings, triggers and snapshots (docs/triggers.md). All of it is the HTTP thread's, and a
 * worker does what needs the disk. peer.h is its side of a link, and routes.h of a request. */
#ifndef SERVER_CONTROL_CONTROL_H
#define SERVER_CONTROL_CONTROL_H

#include "server/definitions/routes.h"
#include "server/shared/census.h"

/* It borrows all of them. */
struct control_options {
    struct store *store;
    struct mailbox *mailbox;
    struct workers *workers; /* Just one. */
    struct http *http;       /* Not yet started. */
    struct barrier *barrier;
    struct census *census;  /* NULL unless the store is shared. */
    const char *public_url; /* May be NULL. */
};

struct control;

/* Reads the files, or the cluster's lists. A wrong setting is ERROR_INVALID. */
struct control *control_start(const struct control_options *options, struct error *err);
/* Once the port and the worker have stopped, and before the store closes. It runs the mailbox, and
 * saves what is left. Accepts NULL. */
void control_stop(struct control *control);
/* Accepts NULL. */
void control_free(struct control *control);

/* The contexts for the routes of definitions/routes.h. */
struct definition_routes *control_recordings(struct control *control);
struct definition_routes *control_triggers(struct control *control);

/* Sets connected_ns, shipped_ns and reach, if a link here takes orders for the entry's host. */
void control_describe_host(const struct control *control, host_entry *entry);
void control_write_metrics(const struct control *control, GString *out);

#endif
