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

/* Enters a lane if the event is to be recorded. Otherwise it is off, or has been counted as lost.
 */
struct lane *naming_enter(struct naming *naming);

static inline size_t naming_bytes(const struct naming *naming)
{
    return naming->site_id != 0 ? 0 : fields_name_bytes(naming->category, naming->name);
}

static inline void naming_start_record(const struct naming *naming, struct pool_record *record,
                                       enum pool_type type, size_t room)
{
    fields_start(record, type, naming->site_id);
    if (naming->site_id == 0) {
        fields_add_name(record, room, naming->category, naming->name);
    }
}

#endif
