/* Finds a pool's process in /proc, also from an outer pid namespace. */
#ifndef COLLECTOR_DRAIN_POOL_PROCESS_H
#define COLLECTOR_DRAIN_POOL_PROCESS_H

#include "collector/drain/pool_file.h"

/* Opens its directory there, for the caller to close. The pid is the pool's claim, so the process
 * must also be one that the pool's owner may inspect. Returns -1 and says why if the process has
 * ended or cannot be seen from here. */
int pool_process_open(struct pool_file *pool, struct error *err);

#endif
