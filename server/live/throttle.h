/* Decides which of a subscriber's events are sent under its `rate`. No I/O, and no clock.
 *
 * A token bucket is the limit. Alone, it would give all that each second refills to the host that
 * flushes first. So after a second in which events were skipped, every batch gets the same share of
 * its events: the one that would have spent that second's tokens evenly. */
#ifndef SERVER_LIVE_THROTTLE_H
#define SERVER_LIVE_THROTTLE_H

#include <stdbool.h>
#include <stdint.h>

enum {
    THROTTLE_RATE_MAX = 1000000,
    THROTTLE_BURST_SECONDS = 5,
};

struct throttle {
    uint32_t rate; /* Events a second. */
    double tokens;
    int64_t refilled_ns;

    /* A round lasts until the first refill that is about a second after its start. */
    int64_t round_ns;
    uint64_t round_sent;
    uint64_t round_skipped;
    double share;    /* From the round before; 1 if that skipped nothing. */
    uint32_t dither; /* A fraction of 2^32 that differs for each batch. */

    uint64_t untold; /* Skipped since the last message. */
    int64_t may_tell_ns;
};

/* `now_ns` is on the steady clock. */

struct throttle throttle_start(uint32_t rate, int64_t now_ns);
void throttle_refill(struct throttle *throttle, int64_t now_ns);

static inline bool throttle_is_empty(const struct throttle *throttle)
{
    return throttle->tokens < 1;
}

/* Of `count` events, writes the indexes of those to send to `picks`, ascending, and returns how
 * many. It spends nothing, since a message may not have room for all. */
uint32_t throttle_pick(struct throttle *throttle, const bool *is_urgent, uint32_t count,
                       uint32_t *picks);
void throttle_spend(struct throttle *throttle, uint32_t sent, uint32_t skipped);

/* Whether `untold` is worth a message of its own now. If so, it is not again for 100 ms. */
bool throttle_claim_message(struct throttle *throttle, int64_t now_ns);

#endif
