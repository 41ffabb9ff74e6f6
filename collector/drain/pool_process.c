#include "collector/drain/pool_process.h"

int pool_process_open(struct pool_file *pool, struct error *err)
{
    /* After an exec the pid lives on, as another program with another pool. */
    struct process_claim claim = pool->claim;
    claim.was_alive = claim.was_alive && pool->is_alive;
    return process_finder_open(pool->finder, &claim, err);
}
