#include "collector/drain/pool_process.h"

int pool_process_open(struct pool_file *pool, struct error *err)
{
    struct process_claim claim = pool_file_claim(pool);
    return process_finder_open(pool->finder, &claim, err);
}
