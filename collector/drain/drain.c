#include "collector/drain/drain.h"

#include "collector/drain/categories.h"
#include "common/base/clock.h"
#include "common/base/log.h"

/* How long dead programs' pools may wait for a server that is connected but takes nothing. */
#define STALL_PATIENCE_NS (10 * NS_PER_SECOND)

struct drain *drain_new(struct run_dir *run_dir, struct outbox *outbox, const struct host *host)
{
    struct drain *drain = g_new0(struct drain, 1);
    drain->run_dir = run_dir;
    drain->harvest = (struct harvest){
        .outbox = outbox,
        .decoder = decoder_new(outbox, host),
        .leases = g_array_new(false, false, sizeof(struct page_lease)),
    };
    run_dir_scan(run_dir);
    for (guint i = 0; i < run_dir->pools->len; i++) {
        struct pool_file *pool = run_dir->pools->pdata[i];
        pool_file_inspect(pool);
        if (pool->header != NULL) {
            /* In case the last collector was killed between freeing pages and saying so. */
            pages_announce_freed(pool);
        }
    }
    const Tailrace__Note *last_note = spool_last_note(outbox->spool);
    if (last_note != NULL) {
        note_apply_again(last_note, run_dir->by_id);
    }
    return drain;
}

void drain_free(struct drain *drain)
{
    if (drain != NULL) {
        decoder_free(drain->harvest.decoder);
        g_array_unref(drain->harvest.leases);
        g_free(drain);
    }
}

static bool is_in_scope(const struct pool_file *pool, enum drain_scope scope)
{
    if (pool->is_done || pool->state == POOL_NEWER) {
        return false;
    }
    if (scope == DRAIN_ALL || pool->header == NULL) {
        return true;
    }
    uint64_t leased = atomic_load(&pool->header->leases) - pool->drained_leases;
    return leased > pool_wake_interval(pool->identity.block_count) / 4;
}

static void inspect(struct drain *drain, struct pool_file *pool)
{
    /* Read first, so that it is a moment at which the program was still alive. */
    uint64_t ticks = pool->header == NULL ? 0 : pool_ticks(pool->identity.clock);
    pool_file_inspect(pool);
    if (pool->header != NULL && pool->is_alive) {
        pool->header->ledger.alive_ticks = MAX(pool->header->ledger.alive_ticks, ticks);
        categories_apply(drain->run_dir->rule, pool);
    }
}

/* A running program's events can wait in its pool, which is bounded. Dead programs' pools would
 * pile up in memory, so they are counted as lost and deleted. */
static void give_up_dead_pools(struct drain *drain)
{
    struct outbox *outbox = drain->harvest.outbox;
    GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len && !outbox_is_full(outbox); i++) {
        struct pool_file *pool = pools->pdata[i];
        if (!pool->is_alive && is_in_scope(pool, DRAIN_ALL)) {
            harvest_give_up(&drain->harvest, pool);
        }
    }
    struct error err;
    if (!outbox_commit(outbox, SPOOL_LOSSES, 0, &err)) {
        log_warn("the pools of ended programs stay in the run directory: %s", err.message);
    }
}

static void set_stalled(struct drain *drain, bool is_stalled, int64_t now_ns)
{
    bool has_changed = is_stalled != (drain->stalled_since_ns != 0);
    if (has_changed) {
        drain->stalled_since_ns = is_stalled ? now_ns : 0;
    }
    /* So that programs count what they drop under the right cause. */
    GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len; i++) {
        struct pool_file *pool = pools->pdata[i];
        if (pool->header != NULL && atomic_load(&pool->header->spool_full) != is_stalled) {
            atomic_store(&pool->header->spool_full, is_stalled);
        }
    }
}

static bool harvest_pools(struct drain *drain, enum drain_scope scope)
{
    struct outbox *outbox = drain->harvest.outbox;
    GPtrArray *pools = drain->run_dir->pools;
    bool has_room = spool_check_room(outbox->spool, &drain->stall);
    /* Each round starts at another pool, so that none is starved by a spool that keeps filling. */
    drain->rounds++;
    for (guint i = 0; i < pools->len; i++) {
        struct pool_file *pool = pools->pdata[(drain->rounds + i) % pools->len];
        if (is_in_scope(pool, scope)) {
            inspect(drain, pool);
            has_room = has_room && harvest_pool(&drain->harvest, pool, &drain->stall);
        }
    }
    return has_room && outbox_commit(outbox, SPOOL_EVENTS, 0, &drain->stall);
}

bool drain_round(struct drain *drain, enum drain_scope scope, bool is_link_up, int64_t now_ns)
{
    struct outbox *outbox = drain->harvest.outbox;
    if (scope == DRAIN_ALL || drain->run_dir->creations > 0) {
        run_dir_scan(drain->run_dir);
    }
    timebase_observe(outbox->timebase);
    uint64_t frames = outbox->frames;
    bool took_all = harvest_pools(drain, scope);
    set_stalled(drain, !took_all, now_ns);
    if (!took_all) {
        if (outbox->frames != frames) {
            drain->stalled_since_ns = now_ns;
        }
        if (!is_link_up || now_ns - drain->stalled_since_ns > STALL_PATIENCE_NS) {
            log_warn("events are waiting in their pools: %s", drain->stall.message);
            give_up_dead_pools(drain);
        }
    }
    run_dir_sweep(drain->run_dir);
    return took_all;
}
