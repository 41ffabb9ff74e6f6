#include "collector/profilers/watch.h"

void watch_harvest(struct decoder *decoder, struct outbox *outbox, struct pool_file *pool)
{
    (void)decoder;
    (void)outbox;
    (void)pool;
}

void watch_free(struct watch *watch)
{
    (void)watch;
}

bool watch_tick(GPtrArray *pools)
{
    (void)pools;
    return false;
}

bool watch_is_due(const struct pool_file *pool)
{
    (void)pool;
    return false;
}

void watch_spooled(struct watch *watch)
{
    (void)watch;
}
