/* The causes of loss that the collector counts. */
#ifndef COLLECTOR_DRAIN_LOSSES_H
#define COLLECTOR_DRAIN_LOSSES_H

#include "collector/spool/spool.h"
#include "proto/dotnet.h"
#include "proto/pool.h"

#define SPOOL_FULL_LOSS "spool_full"
#define POOL_CORRUPT_LOSS "pool_corrupt"
#define OTHER_LOSS "other"

/* Continues enum pool_loss. */
enum {
    LOSS_POOL_CORRUPT = POOL_LOSS_EVENTPIPE_CUT + 1,
    LOSS_SPOOL_CORRUPT,
    LOSS_OTHER, /* Named by `emit`, or counted by a newer SDK. */
    LOSS_CAUSES,
};

static inline const char *loss_name(int cause)
{
    static const char *const names[LOSS_CAUSES] = {
        [POOL_LOSS_POOL_FULL] = "pool_full",
        [POOL_LOSS_SPOOL_FULL] = SPOOL_FULL_LOSS,
        [POOL_LOSS_RUN_DIR_FULL] = "run_dir_full",
        [POOL_LOSS_NO_POOL] = "no_pool",
        [POOL_LOSS_TOO_DEEP] = "too_deep",
        [POOL_LOSS_TOO_MANY_SPANS] = "too_many_spans",
        [POOL_LOSS_TOO_MANY_THREADS] = "too_many_threads",
        [POOL_LOSS_REENTRY] = "reentry",
        [POOL_LOSS_HEAP_TABLE_FULL] = "heap_table_full",
        [POOL_LOSS_RING_FULL] = "ring_full",
        [POOL_LOSS_EVENTPIPE_FULL] = DOTNET_LOSS,
        [POOL_LOSS_EVENTPIPE_CUT] = "eventpipe_cut",
        [LOSS_POOL_CORRUPT] = POOL_CORRUPT_LOSS,
        [LOSS_SPOOL_CORRUPT] = SPOOL_CORRUPT_LOSS,
        [LOSS_OTHER] = OTHER_LOSS,
    };
    return names[cause];
}

/* The cause for one of a pool's POOL_LOSSES counters. */
static inline int loss_of_pool_counter(int counter)
{
    return counter < LOSS_POOL_CORRUPT ? counter : LOSS_OTHER;
}

static inline int loss_of_name(struct text name)
{
    int cause = 0;
    while (cause < LOSS_OTHER && !text_equal(name, text_of(loss_name(cause)))) {
        cause++;
    }
    return cause;
}

#endif
