/* While the spool is full, a running program's events can wait in its pool, which is bounded. Dead
 * programs' pools would pile up in memory, so they are counted as lost and deleted. */
#ifndef COLLECTOR_DRAIN_GIVE_UP_H
#define COLLECTOR_DRAIN_GIVE_UP_H

#include "collector/drain/harvest.h"
#include "collector/drain/run_dir.h"

/* The losses go to the room that the spool keeps back for them, and past that to the memo. The
 * outbox is empty before and after. */
void give_up_dead_pools(struct harvest *harvest, struct run_dir *run_dir);

#endif
