/* The collector's side of link.proto: which message to send next, and what those that arrive mean.
 * It knows nothing of sockets. */
#ifndef COLLECTOR_UPLINK_LINK_H
#define COLLECTOR_UPLINK_LINK_H

#include "collector/host.h"
#include "collector/spool/spool.h"
#include "collector/uplink/inbox.h"
#include "proto/clock_offset.h"

/* One connection. */
struct link {
    struct spool *spool;
    const struct host *host;
    struct inbox *inbox;
    bool has_greeted;
    bool is_welcome;
    bool has_progressed; /* Some frame was acknowledged, or refused for good. */
    uint64_t probe;      /* The one to answer, or 0. */
    int64_t probed_ns;
    int64_t probed_wall_ns;
    struct clock_offset clock;
    /* Kept by whoever sends the notices and the rosters. */
    uint64_t notices_sent;
    uint64_t rosters_sent;
    uint64_t bytes_since_roster;
};

struct link link_begin(struct spool *spool, const struct host *host, struct inbox *inbox);

/* `now_ns` is on the steady clock. */

/* Appends the next message to `out`, or returns false if there is none for now. */
bool link_next(struct link *link, int64_t now_ns, GByteArray *out);

/* Returns NULL, or why the link must close. */
const char *link_receive(struct link *link, const uint8_t *data, size_t size, int64_t now_ns,
                         int64_t wall_ns);

#endif
