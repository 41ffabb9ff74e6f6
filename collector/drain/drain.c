#include "collector/drain/drain.h"

#include "collector/drain/gates.h"
#include "collector/drain/give_up.h"
#include "collector/drain/pool_modules.h"
#include "collector/drain/watch.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#include <poll.h>

/* How long dead programs' pools may wait for a server that is connected but takes nothing. */
#define STALL_PATIENCE_NS (10 * NS_PER_SECOND)
/* How long one flush waits for names. Its caller asks again. */
#define FLUSH_PATIENCE_NS (100 * NS_PER_MS)
/* How long it waits for the events that a .NET process has yet to hand over. */
#define TRACER_PATIENCE_NS (12 * NS_PER_SECOND)
/* The end of a stop is kept for sending. */
#define LAST_SENDING_NS (2500 * NS_PER_MS)

#define TOO_MANY_POOLS                                                                             \
    "there are more pools than the collector can keep open; raise its limit on open files"

/* Finishes whatever the last collector was killed in the midst of. */
static void recover(struct run_dir *run_dir, struct outbox *outbox)
{
    const Tailrace__Note *last_note = spool_last_note(outbox->spool);
    for (size_t i = 0; last_note != NULL && i < last_note->n_pools; i++) {
        run_dir_add(run_dir, last_note->pools[i]->id);
    }
    for (size_t i = 0; i < MEMO_POOLS; i++) {
        run_dir_add(run_dir, memo_pool_ids(outbox->memo)[i]);
        struct pool_file *pool =
            g_hash_table_lookup(run_dir->by_id, &memo_pool_ids(outbox->memo)[i]);
        if (pool != NULL) {
            pool->is_done = true;
        }
    }
    for (guint i = 0; i < run_dir->pools->len; i++) {
        pool_file_inspect(run_dir->pools->pdata[i]);
    }
    if (last_note != NULL) {
        note_apply_again(last_note, run_dir->by_id);
        memo_apply_note(outbox->memo, last_note);
    }
    run_dir_sweep(run_dir);
}

struct drain *drain_new(struct run_dir *run_dir, struct outbox *outbox, struct symbols *symbols,
                        const struct host *host)
{
    struct drain *drain = g_new0(struct drain, 1);
    drain->run_dir = run_dir;
    drain->host = host;
    drain->symbols = symbols;
    drain->harvest = (struct harvest){
        .outbox = outbox,
        .decoder = decoder_new(outbox, host, run_dir->recordings),
        .leases = g_array_new(false, false, sizeof(struct page_lease)),
    };
    drain->unbroken_since_ns = clock_steady_ns();
    recover(run_dir, outbox);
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

static bool is_filling(const struct pool_file *pool)
{
    uint64_t leased = atomic_load(&pool->header->leases) - pool->drained_leases;
    return leased > pool_wake_interval(pool->identity.block_count) / 4;
}

static bool is_in_scope(const struct pool_file *pool, enum drain_scope scope)
{
    if (scope == DRAIN_WAITING) {
        return waiting_count(pool) > 0;
    }
    return scope == DRAIN_ALL || (pool->header != NULL && is_filling(pool)) ||
           (scope == DRAIN_WATCHED && watch_is_due(pool));
}

static enum waiting_pass pass_for(const struct drain *drain, const struct pool_file *pool,
                                  enum drain_scope scope)
{
    if (harvest_is_overdue(&drain->harvest, clock_steady_ns() + LAST_SENDING_NS)) {
        return WAITING_LAST;
    }
    if (scope == DRAIN_WAITING) {
        return WAITING_AGAIN;
    }
    return pool->header != NULL && is_filling(pool) ? WAITING_FILLING : WAITING_ALL;
}

static void inspect(struct drain *drain, struct pool_file *pool)
{
    /* Read first, so that it is a moment at which the program was still alive. */
    uint64_t ticks = pool->header == NULL ? 0 : pool_ticks(pool->identity.clock);
    pool_file_inspect(pool);
    if (pool->header == NULL) {
        return;
    }
    struct wants wants;
    decoder_begin(drain->harvest.decoder, pool);
    recordings_wants(drain->run_dir->recordings, &pool->audience, &wants);
    pool->wished_profilers = pool_wish_profilers(wants.wish);
    if (pool->is_alive) {
        pool->header->ledger.alive_ticks = MAX(pool->header->ledger.alive_ticks, ticks);
        gates_apply(&wants.categories, pool);
        gates_give_providers(drain->run_dir->recordings, pool);
        gates_give_wish(&wants, pool);
    }
}

static void open_modules(struct drain *drain, struct pool_file *pool)
{
    if (pool->profile == NULL) {
        return;
    }
    if (pool->modules == NULL) {
        pool->modules = pool_modules_new(pool, drain->symbols);
        pool->waiting = waiting_new();
    }
    pool_modules_update(pool->modules, clock_steady_ns());
}

/* Returns whether the pool is to be harvested. */
static bool visit(struct drain *drain, struct pool_file *pool, enum drain_scope scope)
{
    if (pool->is_done || pool->state == POOL_NEWER) {
        return false;
    }
    bool is_new = pool->header == NULL;
    if (is_new) {
        inspect(drain, pool);
    }
    bool is_wanted = is_in_scope(pool, scope) && pool->state != POOL_NEWER;
    if (is_wanted && !is_new) {
        inspect(drain, pool);
    }
    open_modules(drain, pool);
    return is_wanted;
}

/* Spools the losses that belong to no pool. */
static bool report_own_losses(struct drain *drain)
{
    struct outbox *outbox = drain->harvest.outbox;
    unsigned wrecks = spool_wrecks(outbox->spool);
    uint64_t arrears = MIN(memo_arrears_due(outbox->memo), INT64_MAX);
    struct event losses[] = {
        event_loss_of_at_least(SPOOL_CORRUPT_LOSS, wrecks, clock_wall_ns()),
        event_loss(SPOOL_FULL_LOSS, (int64_t)arrears, clock_wall_ns()),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(losses); i++) {
        losses[i].process.host = text_of(drain->host->name);
        if (losses[i].value.integer > 0) {
            outbox_add(outbox, &losses[i]);
        }
    }
    outbox->arrears_reported = memo_arrears_total(outbox->memo);
    if (!outbox_commit(outbox, SPOOL_EVENTS, &drain->stall)) {
        return false;
    }
    spool_forget_wrecks(outbox->spool);
    return true;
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
    bool has_room = spool_check_room(outbox->spool, &drain->stall) && report_own_losses(drain);
    /* Each round starts at another pool, so that none is starved by a spool that keeps filling. */
    drain->rounds++;
    for (guint i = 0; i < pools->len; i++) {
        struct pool_file *pool = pools->pdata[(drain->rounds + i) % pools->len];
        if (visit(drain, pool, scope) && has_room) {
            has_room =
                harvest_pool(&drain->harvest, pool, pass_for(drain, pool, scope), &drain->stall);
        }
    }
    return has_room && outbox_commit(outbox, SPOOL_EVENTS, &drain->stall);
}

/* The ring needs no room in the spool. */
static void harvest_for_ring(struct drain *drain)
{
    GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len; i++) {
        struct pool_file *pool = pools->pdata[i];
        if (pool->state == POOL_READY) {
            harvest_flight(&drain->harvest, pool, pass_for(drain, pool, DRAIN_ALL));
        }
    }
}

static void measure_pools(struct drain *drain, bool took_all)
{
    struct drain_report *report = &drain->last_round;
    report->used_bytes = 0;
    report->fullest_ratio = 0;
    drain->waiting_pools = 0;
    GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len; i++) {
        struct pool_file *pool = pools->pdata[i];
        if (pool->header == NULL) {
            continue;
        }
        drain->waiting_pools += took_all && !pool->is_done && waiting_count(pool) > 0;
        if (!took_all) {
            pages_list(pool, drain->harvest.leases);
            pool->used_pages = drain->harvest.leases->len;
        }
        double pages = (double)(pool->identity.block_count * POOL_PAGES_PER_BLOCK);
        report->used_bytes += pool->used_pages * POOL_PAGE_BYTES;
        report->fullest_ratio = MAX(report->fullest_ratio, (double)pool->used_pages / pages);
    }
}

static bool drain_listed(struct drain *drain, enum drain_scope scope, enum drain_patience patience,
                         int64_t now_ns)
{
    struct outbox *outbox = drain->harvest.outbox;
    timebase_observe(outbox->timebase);
    uint64_t frames = outbox->frames;
    bool took_all = harvest_pools(drain, scope);
    bool is_stalled = !took_all && !harvest_is_overdue(&drain->harvest, clock_steady_ns());
    set_stalled(drain, is_stalled, now_ns);
    if (is_stalled && recordings_have_flight(drain->run_dir->recordings)) {
        harvest_for_ring(drain);
    }
    measure_pools(drain, took_all);
    if (!took_all) {
        drain->unbroken_since_ns = clock_steady_ns();
    }
    if (is_stalled) {
        if (outbox->frames != frames) {
            drain->stalled_since_ns = now_ns;
        }
        bool has_waited = now_ns - drain->stalled_since_ns > STALL_PATIENCE_NS;
        if (patience == DRAIN_GIVE_UP_NOW || (patience == DRAIN_GIVE_UP_LATER && has_waited)) {
            log_warn("events are waiting in their pools: %s", drain->stall.message);
            give_up_dead_pools(&drain->harvest, drain->run_dir);
        }
    }
    run_dir_sweep(drain->run_dir);
    return took_all;
}

static bool drain_once(struct drain *drain, enum drain_scope scope, enum drain_patience patience,
                       int64_t now_ns)
{
    struct run_dir *run_dir = drain->run_dir;
    /* A round that passed the waiting pools by would take the spool for mended. */
    if (drain->stalled_since_ns != 0) {
        scope = DRAIN_ALL;
    }
    drain_collect(drain, now_ns);
    bool took_all;
    do {
        if (scope == DRAIN_ALL) {
            run_dir_scan(run_dir);
        } else {
            run_dir_scan_created(run_dir);
        }
        took_all = drain_listed(drain, scope, patience, now_ns);
    } while (scope == DRAIN_ALL && run_dir->has_unlisted &&
             run_dir->pools->len < run_dir->pools_max &&
             !harvest_is_overdue(&drain->harvest, clock_steady_ns()));
    if (scope == DRAIN_ALL && run_dir->has_unlisted) {
        log_warn(TOO_MANY_POOLS);
    }
    if (scope == DRAIN_ALL) {
        symbols_trim(drain->symbols, clock_steady_ns());
    }
    drain->last_round.ended_wall_ns = clock_wall_ns();
    drain->last_round.duration_ns = clock_steady_ns() - now_ns;
    drain->last_round.total_ns += drain->last_round.duration_ns;
    return took_all && !run_dir->has_unlisted;
}

/* Without this, a busy program would have new addresses for every flush to wait for. */
static bool await_names(struct drain *drain, int64_t deadline_ns)
{
    bool took_all = true;
    for (int64_t now_ns;
         took_all && drain->waiting_pools > 0 && (now_ns = clock_steady_ns()) < deadline_ns;) {
        struct pollfd waits[] = {{symbols_fd(drain->symbols), POLLIN, 0},
                                 {drain->run_dir->watch_fd, POLLIN, 0}};
        (void)poll(waits, G_N_ELEMENTS(waits), (int)((deadline_ns - now_ns) / NS_PER_MS) + 1);
        if (waits[1].revents != 0 && run_dir_read_watch(drain->run_dir)) {
            took_all = drain_once(drain, DRAIN_FILLING, DRAIN_KEEP_POOLS, clock_steady_ns());
        }
        took_all =
            took_all && drain_once(drain, DRAIN_WAITING, DRAIN_KEEP_POOLS, clock_steady_ns());
    }
    return took_all;
}

bool drain_round(struct drain *drain, enum drain_scope scope, enum drain_patience patience,
                 int64_t now_ns)
{
    bool took_all = drain_once(drain, scope, patience, now_ns);
    if (took_all && scope == DRAIN_ALL && patience == DRAIN_KEEP_POOLS) {
        took_all = await_names(drain, clock_steady_ns() + FLUSH_PATIENCE_NS);
    }
    return took_all && drain->waiting_pools == 0;
}

static bool is_tracer_behind(const struct pool_file *pool, int64_t mark_ns, int64_t now_ns)
{
    return pool->dotnet != NULL && pool->is_alive && pool->caught_up_ns < mark_ns &&
           now_ns - pool->caught_up_ns < TRACER_PATIENCE_NS &&
           now_ns - mark_ns < TRACER_PATIENCE_NS;
}

bool drain_flush(struct drain *drain, int64_t *mark_ns, int64_t now_ns)
{
    if (!drain_once(drain, DRAIN_ALL, DRAIN_KEEP_POOLS, now_ns)) {
        return false;
    }
    /* A restart or a broken round forgets since when pages have waited. */
    if (*mark_ns <= drain->unbroken_since_ns) {
        *mark_ns = clock_steady_ns();
    }
    bool is_done = await_names(drain, clock_steady_ns() + FLUSH_PATIENCE_NS);
    GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len && is_done; i++) {
        const struct pool_file *pool = pools->pdata[i];
        is_done = pool->is_done ||
                  !(waiting_has_older(pool, *mark_ns) || is_tracer_behind(pool, *mark_ns, now_ns));
    }
    return is_done;
}

const char *drain_obstacle(const struct drain *drain)
{
    if (drain->stalled_since_ns != 0) {
        return drain->stall.message;
    }
    return drain->run_dir->has_unlisted ? TOO_MANY_POOLS : NULL;
}

static void for_all_modules(struct drain *drain, void (*act)(struct pool_modules *, int64_t),
                            int64_t now_ns)
{
    GPtrArray *pools = drain->run_dir->pools;
    for (guint i = 0; i < pools->len; i++) {
        struct pool_file *pool = pools->pdata[i];
        if (pool->modules != NULL) {
            act(pool->modules, now_ns);
        }
    }
}

void drain_tick(struct drain *drain, int64_t now_ns)
{
    for_all_modules(drain, pool_modules_tick, now_ns);
    symbols_trim(drain->symbols, now_ns);
}

void drain_collect(struct drain *drain, int64_t now_ns)
{
    symbols_collect(drain->symbols, now_ns);
    for_all_modules(drain, pool_modules_collect, now_ns);
}
