/* Recordings, triggers and snapshots (docs/triggers.md). All of it is the HTTP thread's, and a
 * worker does what needs the disk. peer.h is its side of a link, and routes.h of a request. */
#ifndef SERVER_CONTROL_CONTROL_H
#define SERVER_CONTROL_CONTROL_H

#include "server/definitions/routes.h"

/* It borrows all of them. */
struct control_options {
    struct store *store;
    struct mailbox *mailbox;
    struct workers *workers; /* Just one. */
    const struct http *http;
    const char *public_url; /* May be NULL. */
};

struct control;

/* Reads the files. A wrong setting is ERROR_INVALID. */
struct control *control_start(const struct control_options *options, struct error *err);
/* After the workers have stopped and the mailbox has run. Accepts NULL. */
void control_free(struct control *control);

/* The contexts for the routes of definitions/routes.h. */
struct definition_routes *control_recordings(struct control *control);
struct definition_routes *control_triggers(struct control *control);

#endif
