/* Chooses which of the waiting feeds are read next, together. No I/O.
 *
 * Turns alternate between the feed that has waited longest, so that none starves, and the one that
 * has least to go to reach another, so that scattered feeds gather. Read one by one, a hundred that
 * had fallen behind a busy log would never catch up. */
#ifndef SERVER_LIVE_PARTY_H
#define SERVER_LIVE_PARTY_H

#include "server/live/feed.h"

enum {
    /* Decoding is then a sixth of the work, and a large crowd is shared among the workers. */
    PARTY_FEEDS_MAX = 50
};

/* Moves one or more feeds from `waiting`, whose oldest is first, to `party`. Returns how many. */
size_t party_choose(GQueue *waiting, uint64_t turn, const struct store_positions *ends,
                    struct feed **party);

/* The partition at which a read starts: the one that any of them has waited for longest. */
size_t party_choose_start(struct feed *const *party, size_t count,
                          const struct store_positions *ends);
/* After a read. Only the partition that the feed read first has had its turn, since the others got
 * what that left of a message. */
void party_note_waits(struct feed *feed, size_t first_read, const struct store_positions *ends);

#endif
