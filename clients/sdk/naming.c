#include "clients/sdk/naming.h"

#include "clients/sdk/process.h"

void naming_count_refusal(tailrace_site *site, enum pool_loss cause)
{
    if (site != NULL && process_is_off()) {
        sites_close(site);
    }
    process_count_loss(cause);
}

struct naming naming_of_new_site(tailrace_site *site, struct own_pool *pool)
{
    struct naming naming = naming_of(site->category, site->name);
    struct process *process = process_get();
    if (atomic_load(&process->state.has_gates)) {
        naming.site_id = sites_register(&process->sites, pool, site);
    }
    return naming;
}
