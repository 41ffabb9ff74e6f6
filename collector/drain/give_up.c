#include "collector/drain/give_up.h"

#include "common/base/log.h"

static bool has_ended(const struct pool_file *pool)
{
    return !pool->is_alive && !pool->is_done && pool->state != POOL_STARTING &&
           pool->state != POOL_NEWER;
}

/* The last resort, which keeps the count but not whose events they were. Returns whether it made
 * any pools done. */
static bool add_to_arrears(struct harvest *harvest, const GPtrArray *pools)
{
    struct pool_file *ended[MEMO_POOLS];
    uint64_t ids[MEMO_POOLS];
    size_t count = 0;
    uint64_t events = 0;
    for (guint i = 0; i < pools->len && count < MEMO_POOLS; i++) {
        struct pool_file *pool = pools->pdata[i];
        if (has_ended(pool)) {
            events += harvest_count(harvest, pool);
            ended[count] = pool;
            ids[count++] = pool->id;
        }
    }
    struct error err;
    if (count > 0 && !memo_add_arrears(harvest->outbox->memo, ids, count, events, &err)) {
        log_warn("the pools of ended programs stay in the run directory: %s", err.message);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        ended[i]->is_done = true;
    }
    return count > 0;
}

void give_up_dead_pools(struct harvest *harvest, struct run_dir *run_dir)
{
    struct outbox *outbox = harvest->outbox;
    GPtrArray *pools = run_dir->pools;
    struct error err;
    bool has_room = true;
    for (guint i = 0; i < pools->len && has_room; i++) {
        if (has_ended(pools->pdata[i])) {
            harvest_give_up(harvest, pools->pdata[i]);
        }
        if (outbox_is_full(outbox) || i + 1 == pools->len) {
            has_room = outbox_commit(outbox, SPOOL_LOSSES, &err);
        }
    }
    while (add_to_arrears(harvest, pools)) {
        run_dir_sweep(run_dir);
    }
}
