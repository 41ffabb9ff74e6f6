/* The first step of every slow path: is the event's category on, and how does it carry its name? */
#ifndef CLIENTS_SDK_NAMING_H
#define CLIENTS_SDK_NAMING_H

#include "clients/sdk/fields.h"
#include "clients/sdk/lane.h"

/* The caller fills in `site`, or else `category` and `name`. */
struct naming {
    tailrace_site *site;
    struct slice category;
    struct slice name;
    uint32_t site_id; /* 0: the names travel inside the record. */
};

static inline uint32_t site_id(const tailrace_site *site)
{
    /* Pairs with the release store in sites_register(). */
    return (uint32_t)__atomic_load_n(&site->id, __ATOMIC_ACQUIRE);
}

static inline struct naming naming_of(const char *category, const char *name)
{
    return (struct naming){.category = slice_of(category), .name = slice_of(name)};
}

/* These two are the rare parts of naming_enter(). */
void naming_count_refusal(tailrace_site *site, enum pool_loss cause);
struct naming naming_of_new_site(tailrace_site *site, struct own_pool *pool);

/* A site's own gate is open until its first event, and in a child until it has a pool. */
static inline bool naming_is_off(const struct naming *naming, const struct own_pool *pool)
{
    if (naming->site_id == 0) {
        return own_pool_is_off(pool, naming->category.data, naming->category.size);
    }
    const _Atomic char *gates = (const void *)pool->gates.base;
    return atomic_load_explicit(&gates[naming->site_id], memory_order_relaxed) != 0;
}

/* Enters a lane if the event is to be recorded. Otherwise it is off, or has been counted as lost.
 */
__attribute__((always_inline)) static inline struct lane *naming_enter(struct naming *naming)
{
    enum pool_loss cause = POOL_LOSS_NO_POOL;
    struct lane *lane = lane_enter(&cause);
    if (lane == NULL) {
        naming_count_refusal(naming->site, cause);
        return NULL;
    }
    if (naming->site != NULL) {
        naming->site_id = site_id(naming->site);
        if (naming->site_id == 0) {
            *naming = naming_of_new_site(naming->site, lane->pool);
        }
    }
    if (naming_is_off(naming, lane->pool)) {
        lane_leave(lane);
        return NULL;
    }
    return lane;
}

static inline size_t naming_bytes(const struct naming *naming)
{
    return naming->site_id != 0 ? 0 : fields_name_bytes(naming->category, naming->name);
}

__attribute__((always_inline)) static inline void naming_start_record(const struct naming *naming,
                                                                      struct pool_record *record,
                                                                      enum pool_type type,
                                                                      size_t room)
{
    fields_start(record, type, naming->site_id);
    if (naming->site_id == 0) {
        fields_add(record, room, POOL_FIELD_NAME, naming->category, naming->name);
    }
}

#endif
