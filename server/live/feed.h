/* Makes subscribers' messages from the log, on a worker. Those that are near each other in it go as
 * a party, for which each frame or block is read and decoded once.
 *
 * A read goes round the partitions until the messages are full. They take turns to be the
 * first (party.h), so none starves another. */
#ifndef SERVER_LIVE_FEED_H
#define SERVER_LIVE_FEED_H

#include "common/filter/filter.h"
#include "server/live/throttle.h"
#include "server/workers/workers.h"

enum {
    /* A party gives way to others after about this much searching. */
    FEED_STRETCH_EVENTS = 200000,
    FEED_AIM_BYTES_MAX = 700 << 10,
};

struct feed {
    struct filter *filter;
    int64_t from_ns;
    bool is_proto;
    bool is_sse;
    bool with_frames;
    bool has_seen_events;
    struct store_place *places; /* One for each partition. */
    struct throttle throttle;   /* Zeroed if it has no `rate`. */
    GHashTable *warned;         /* The sentences sent so far. NULL before the first. */

    /* What is asked of its next read. */
    size_t aim_bytes; /* At which a message is full. */
    bool must_send;
    bool may_warn; /* If it reaches the end. */

    /* What came of the last. */
    bool goes_alone;       /* Next time, since it would hold a party up or gain nothing from one. */
    unsigned costly_reads; /* In a row. */
    uint32_t waits[STORE_PARTITIONS_MAX]; /* Reads since each partition had its turn. */
    int64_t shunned_until_ns;
    double bytes_per_event; /* Of the last entry encoded as protobuf; 0 if not as one batch. */
    GString *message;       /* The bytes to send, or NULL if there is nothing to say. */
};

static inline bool feed_has_rate(const struct feed *feed)
{
    return feed->throttle.rate > 0;
}

static inline bool feed_wants_all(const struct feed *feed, const struct store_entry *entry)
{
    return filter_matches_all(feed->filter) && entry->header.first_ns >= feed->from_ns;
}

/* How many events it has yet to read. */
static inline uint64_t feed_lag(const struct feed *feed, const struct store_positions *ends)
{
    uint64_t lag = 0;
    for (size_t i = 0; i < ends->count; i++) {
        lag += ends->at[i] - MIN(feed->places[i].position, ends->at[i]);
    }
    return lag;
}

/* Moves each feed on by one message, or by a bounded amount of searching for one, but not past
 * `ends`. Only a party of one can fail; a larger one breaks up instead. */
bool feeds_read(struct feed *const *feeds, size_t count, struct bench *bench,
                const struct store_positions *ends, struct error *err);
void feed_clear(struct feed *feed);

#endif
