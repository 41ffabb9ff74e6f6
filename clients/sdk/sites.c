#include "clients/sdk/sites.h"

_Atomic char sites_closed_gate;

static size_t entry_bytes(size_t text_bytes)
{
    return (sizeof(struct pool_name) + text_bytes + 3) & ~(size_t)3;
}

static bool publish(const struct site_table *table, struct own_pool *pool, uint32_t id,
                    uint32_t offset)
{
    const struct pool_name *name = (const void *)(table->names + offset);
    size_t bytes = entry_bytes(name->category_bytes + name->name_bytes);
    if (!region_reserve(&pool->gates, id + 1) ||
        !region_reserve(&pool->sites, (id + 1) * sizeof offset) ||
        !region_reserve(&pool->names, offset + bytes)) {
        return false;
    }
    memcpy(pool->names.base + offset, name, bytes);
    atomic_store((_Atomic char *)pool->gates.base + id,
                 own_pool_is_off(pool, name->text, name->category_bytes));
    /* Last, since from here on the collector reads the name and sets the gate. */
    atomic_store((_Atomic uint32_t *)pool->sites.base + id, offset);
    own_pool_announce(&pool->header->site_count, id + 1);
    return true;
}

bool sites_copy_to_pool(struct site_table *table, struct own_pool *pool)
{
    uint32_t last_id = atomic_load(&table->last_id);
    for (uint32_t id = 1; id <= last_id; id++) {
        uint32_t offset = atomic_load(&table->offsets[id]);
        if (offset != 0 && !publish(table, pool, id, offset)) {
            return false;
        }
    }
    return true;
}

/* Adds `amount` unless that would pass `limit`. Returns the new total, or 0. */
static uint32_t take(_Atomic uint32_t *used, uint32_t amount, uint32_t limit)
{
    uint32_t seen = atomic_load(used);
    do {
        if (seen + amount > limit) {
            return 0;
        }
    } while (!atomic_compare_exchange_weak(used, &seen, seen + amount));
    return seen + amount;
}

/* Threads that race on one site each get a number, and either serves. */
uint32_t sites_register(struct site_table *table, struct own_pool *pool, tailrace_site *site)
{
    if (atomic_load(&table->last_id) == POOL_SITES - 1) {
        return 0;
    }
    size_t category_bytes = site->category == NULL ? 0 : strlen(site->category);
    size_t name_bytes = site->name == NULL ? 0 : strlen(site->name);
    /* Odd names take the run-time path, which cuts them and says so. */
    if (category_bytes == 0 || category_bytes > POOL_CATEGORY_BYTES_MAX || name_bytes == 0 ||
        name_bytes > POOL_NAME_BYTES_MAX) {
        return 0;
    }
    /* Offset 0 means "not there yet", so entries start after it. */
    uint32_t first = sizeof(struct pool_name);
    uint32_t bytes = entry_bytes(category_bytes + name_bytes);
    uint32_t end = take(&table->names_used, bytes, POOL_NAMES_BYTES - first);
    uint32_t id = end == 0 ? 0 : take(&table->last_id, 1, POOL_SITES - 1);
    if (id == 0) {
        return 0;
    }
    uint32_t offset = first + end - bytes;
    struct pool_name *name = (void *)(table->names + offset);
    name->category_bytes = category_bytes;
    name->name_bytes = name_bytes;
    memcpy(mempcpy(name->text, site->category, category_bytes), site->name, name_bytes);
    if (!publish(table, pool, id, offset)) {
        return 0;
    }
    atomic_store(&table->offsets[id], offset);
    /* Pairs with site_id(): the name is in the pool before any thread's record refers to it. */
    __atomic_store_n(&site->id, id, __ATOMIC_RELEASE);
    __atomic_store_n(&site->gate, &table->gates[id], __ATOMIC_RELEASE);
    return id;
}

void sites_close(tailrace_site *site)
{
    /* A site with a number keeps its gate, in case tailrace_init() turns the SDK on again. */
    if (__atomic_load_n(&site->id, __ATOMIC_RELAXED) == 0) {
        atomic_store(&sites_closed_gate, 1);
        __atomic_store_n(&site->gate, (const char *)&sites_closed_gate, __ATOMIC_RELAXED);
    }
}
