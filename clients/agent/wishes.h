/* What recordings want of this process (proto/pool_profile.h). The agent reads that through a view
 * of the pool which stays at one address, and which a forked child inherits. So a child follows its
 * parent's wish until it has a pool of its own. */
#ifndef CLIENTS_AGENT_WISHES_H
#define CLIENTS_AGENT_WISHES_H

#include "clients/sdk/own_pool.h"
#include "proto/pool_profile.h"

/* Never NULL. Read only its wish and that one's end. */
extern const struct pool_profile *wishes_view __attribute__((visibility("hidden")));

/* Reads the collector's file for programs that start. Under the guard. */
bool wishes_start(void);

/* Gives the present wish to a pool that is not yet published. */
void wishes_hand_over(struct pool_profile *profile);
/* From now on, that pool has the wish. */
void wishes_watch(const struct own_pool *pool);

/* Changes whenever the wish or its end does. */
static inline uint64_t wishes_stamp(void)
{
    return atomic_load(&wishes_view->wish) +
           (uint64_t)atomic_load(&wishes_view->wish_until_wall_ns);
}

/* Returns `own`, a wish, together with that of the recordings unless it has ended. */
uint64_t wishes_add_to(uint64_t own);

#endif
