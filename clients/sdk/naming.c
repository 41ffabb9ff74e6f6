#include "clients/sdk/naming.h"

#include "clients/sdk/process.h"

static void name_from_site(struct naming *naming, struct own_pool *pool)
{
    tailrace_site *site = naming->site;
    naming->site_id = site_id(site);
    if (naming->site_id != 0) {
        return;
    }
    struct process *process = process_get();
    if (atomic_load(&process->state.has_gates)) {
        naming->site_id = sites_register(&process->sites, pool, site);
    }
    naming->category = slice_of(site->category);
    naming->name = slice_of(site->name);
}

/* A site's own gate is open until its first event, and in a child until it has a pool. */
static bool is_off(const struct naming *naming, const struct own_pool *pool)
{
    if (naming->site_id == 0) {
        return own_pool_is_off(pool, naming->category.data, naming->category.size);
    }
    const _Atomic char *gates = (const void *)pool->gates.base;
    return atomic_load_explicit(&gates[naming->site_id], memory_order_relaxed) != 0;
}

struct lane *naming_enter(struct naming *naming)
{
    enum pool_loss cause;
    struct lane *lane = lane_enter(&cause);
    if (lane == NULL) {
        if (naming->site != NULL && process_is_off()) {
            sites_close(naming->site);
        }
        process_count_loss(cause);
        return NULL;
    }
    if (naming->site != NULL) {
        name_from_site(naming, lane->pool);
    }
    if (is_off(naming, lane->pool)) {
        lane_leave(lane);
        return NULL;
    }
    return lane;
}
