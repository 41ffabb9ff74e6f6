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
