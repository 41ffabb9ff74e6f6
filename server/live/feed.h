/* Makes one subscriber's messages from the log, one at a time, on a worker. */
#ifndef SERVER_LIVE_FEED_H
#define SERVER_LIVE_FEED_H

#include "common/filter/filter.h"
#include "server/live/throttle.h"
#include "server/query/workers.h"

struct feed {
    struct filter *filter;
    int64_t from_ns;
    bool is_proto;
    bool is_sse;
    bool with_frames;
    struct store_place place;
    struct throttle throttle; /* Zeroed if it has no `rate`. */

    bool has_seen_events;
    GHashTable *warned; /* The sentences sent so far. NULL before the first. */
};

struct feed_request {
    uint64_t end; /* Read no further than this. */
    bool must_send;
    bool may_warn;  /* If it reaches `end`. */
    int64_t now_ns; /* On the steady clock. */
};

static inline bool feed_has_rate(const struct feed *feed)
{
    return feed->throttle.rate > 0;
}

/* Moves the feed on by one message, or by a bounded amount of searching for one. Sets `*message`,
 * which the caller frees, to the bytes to send, or to NULL if there is nothing to say. */
bool feed_next(struct feed *feed, struct bench *bench, struct feed_request request,
               GString **message, struct error *err);
void feed_clear(struct feed *feed);

#endif
