/* The thread that keeps a WebSocket to the server and sends the spool over it. */
#ifndef COLLECTOR_UPLINK_UPLINK_H
#define COLLECTOR_UPLINK_UPLINK_H

#include "collector/host.h"
#include "collector/spool/spool.h"
#include "collector/uplink/inbox.h"
#include "common/http/credentials.h"
#include "proto/clock_offset.h"

struct uplink;

/* Checks the URL. It borrows the credentials, and reads their files for each connection. Nothing
 * is sent until uplink_start(). */
struct uplink *uplink_new(const char *url, const struct credentials *credentials,
                          struct error *err);
/* Borrows both until uplink_free(). */
bool uplink_start(struct uplink *uplink, struct spool *spool, const struct host *host,
                  struct error *err);
/* Ends the thread. Accepts NULL. */
void uplink_free(struct uplink *uplink);

struct uplink_status {
    bool is_up;
    char failure[256]; /* Why it is down; empty until a first attempt has failed. */
    struct clock_offset clock;
};

/* These are for any thread. */
struct uplink_status uplink_status(struct uplink *uplink);
/* If the link is down, tries again without waiting out the backoff. */
void uplink_hurry(struct uplink *uplink);
/* Takes an Up message with a Roster, in place of the last. It is sent on this connection and on
 * each later one. Only after uplink_start(). */
void uplink_set_roster(struct uplink *uplink, GBytes *message);
/* The same for one with Notices, which no frame holds up. */
void uplink_set_notices(struct uplink *uplink, GBytes *message);

/* Where the server's orders arrive. */
struct inbox *uplink_inbox(struct uplink *uplink);

#endif
