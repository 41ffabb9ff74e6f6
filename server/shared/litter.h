/* Clears away keys that nobody needs. */
#ifndef SERVER_SHARED_LITTER_H
#define SERVER_SHARED_LITTER_H

#include "server/cluster/nats/board.h"

/* Removes each key that is still at its entry's revision, so that all servers let go of its value,
 * and then forgets it. An entry's value only tells whether it has one. This waits for the network,
 * and stops at the first failure: the rest is left to the next server that starts. */
void litter_clear(struct board *board, struct board_entry *entries, size_t count);

#endif
