#include "collector/drain/gates.h"

#include "common/base/log.h"

void gates_apply(const struct pool_rule *rule, struct pool_file *pool)
{
    struct pool_header *header = pool->header;
    uint32_t index = atomic_load(&header->rule_index) & 1;
    if (memcmp(&header->rules[index], rule, sizeof *rule) != 0) {
        header->rules[index ^ 1] = *rule;
        /* Pairs with the acquire load in own_pool_is_off(). */
        atomic_store_explicit(&header->rule_index, index ^ 1, memory_order_release);
        pool->gated_sites = 0;
    }
    /* The program sets a new site's gate itself, but perhaps by the rule just replaced. */
    _Atomic char *gates = (_Atomic char *)header + POOL_GATES_AT;
    uint64_t sites = pool_file_count(&header->site_count, POOL_SITES);
    pool->gated_sites = MAX(pool->gated_sites, 1);
    for (uint64_t site = pool->gated_sites; site < sites; site++) {
        struct pool_site_name name;
        if (pool_file_site_name(pool, site, &name)) {
            atomic_store(&gates[site], pool_rule_is_off(rule, name.text, name.category_bytes));
            pool->gated_sites += site == pool->gated_sites;
        }
    }
}

void gates_give_providers(const struct recordings *recordings, struct pool_file *pool)
{
    struct pool_dotnet *dotnet = pool->dotnet;
    if (dotnet == NULL) {
        return;
    }
    char providers[POOL_PROVIDERS_BYTES];
    if (!recordings_providers(recordings, &pool->audience, providers)) {
        log_warn("'%s' does not get all the providers that recordings want of it: together they "
                 "are past the limit of %d bytes",
                 pool->identity.service, POOL_PROVIDERS_BYTES);
    }
    uint32_t index = atomic_load(&dotnet->providers_index) & 1;
    if (strncmp(dotnet->providers[index], providers, sizeof providers) != 0) {
        g_strlcpy(dotnet->providers[index ^ 1], providers, sizeof providers);
        /* Pairs with the load in demand_read(). */
        atomic_store(&dotnet->providers_index, index ^ 1);
    }
}

void gates_give_wish(const struct wants *wants, struct pool_file *pool)
{
    struct pool_profile *profile = pool->profile;
    /* The program reads this line all the time, so it is written only for a change. */
    if (profile != NULL && (atomic_load(&profile->wish) != wants->wish ||
                            atomic_load(&profile->wish_until_wall_ns) != wants->wish_until_ns)) {
        atomic_store(&profile->wish_until_wall_ns, wants->wish_until_ns);
        atomic_store(&profile->wish, wants->wish);
    }
}
