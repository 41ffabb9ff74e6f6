#include "collector/drain/categories.h"

bool categories_parse(const char *text, struct pool_rule *rule, struct error *err)
{
    g_autoptr(GString) on = g_string_new(NULL);
    g_autoptr(GString) off = g_string_new(NULL);
    bool has_all = false;
    bool has_none = false;
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    for (char **item = items; *item != NULL; item++) {
        const char *name = g_strstrip(*item);
        if (g_ascii_strcasecmp(name, "all") == 0) {
            has_all = true;
        } else if (g_ascii_strcasecmp(name, "none") == 0) {
            has_none = true;
        } else if (name[0] == '-') {
            g_string_append_printf(off, "%s,", name + 1);
        } else if (name[0] != '\0') {
            g_string_append_printf(on, "%s,", name);
        }
    }
    int forms = (has_all || off->len > 0) + has_none + (on->len > 0);
    if (forms != 1) {
        return error_set(err, ERROR_INVALID,
                         "--categories '%.100s' is not one of: all, none, a list such as db,http, "
                         "or all but some, such as all,-cache",
                         text);
    }
    const GString *exceptions = on->len > 0 ? on : off;
    if (exceptions->len >= sizeof rule->exceptions) {
        return error_set(err, ERROR_INVALID, "--categories is longer than %zu bytes",
                         sizeof rule->exceptions - 2);
    }
    *rule = (struct pool_rule){POOL_RULE_MAGIC, POOL_VERSION, has_none || on->len > 0, {0}};
    memcpy(rule->exceptions, exceptions->str, exceptions->len);
    return true;
}

void categories_apply(const struct pool_rule *rule, struct pool_file *pool)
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
