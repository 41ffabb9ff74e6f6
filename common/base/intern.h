/* Numbers distinct byte strings from 0, in order of first sight. The collector looks one up for
 * every run-time name and string attribute, and GHashTable would cost more than the rest of the
 * event. */
#ifndef COMMON_BASE_INTERN_H
#define COMMON_BASE_INTERN_H

#include "common/base/arena.h"
#include "common/base/text.h"

#include <stdint.h>

#define INTERN_NONE UINT32_MAX

/* Starts zeroed. */
struct intern {
    struct text *entries;
    uint32_t count;
    struct intern_slot *slots;
    uint32_t slot_count; /* A power of two, at least twice `count`. */
};

uint32_t intern_find(const struct intern *table, struct text key);
/* `key` is not in the table yet. It is copied to `arena`, suitably aligned for any type. */
uint32_t intern_add(struct intern *table, struct text key, struct arena *arena);
/* Finds it, or else adds it. */
uint32_t intern_get(struct intern *table, struct text key, struct arena *arena);

void intern_clear(struct intern *table);
void intern_release(struct intern *table);

#endif
