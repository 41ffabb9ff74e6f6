#include "common/base/intern.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    SLOTS_MIN = 64,
    SLOTS_KEPT_MAX = 4096,
};

struct intern_slot {
    uint32_t hash;
    uint32_t number; /* The entry's index plus one; 0 is free. */
};

static uint32_t hash_of(struct text key)
{
    return key.size == 0 ? 0 : (uint32_t)XXH3_64bits(key.data, key.size);
}

uint32_t intern_find(const struct intern *table, struct text key)
{
    if (table->count == 0) {
        return INTERN_NONE;
    }
    uint32_t hash = hash_of(key);
    uint32_t mask = table->slot_count - 1;
    for (uint32_t at = hash & mask; table->slots[at].number != 0; at = (at + 1) & mask) {
        const struct intern_slot *slot = &table->slots[at];
        if (slot->hash == hash && text_equal(table->entries[slot->number - 1], key)) {
            return slot->number - 1;
        }
    }
    return INTERN_NONE;
}

static void place(struct intern *table, struct intern_slot slot)
{
    uint32_t mask = table->slot_count - 1;
    uint32_t at = slot.hash & mask;
    while (table->slots[at].number != 0) {
        at = (at + 1) & mask;
    }
    table->slots[at] = slot;
}

static void grow(struct intern *table)
{
    g_autofree struct intern_slot *old = table->slots;
    uint32_t old_count = table->slot_count;
    table->slot_count = MAX(2 * old_count, SLOTS_MIN);
    table->slots = g_new0(struct intern_slot, table->slot_count);
    table->entries = g_renew(struct text, table->entries, table->slot_count / 2);
    for (uint32_t i = 0; i < old_count; i++) {
        if (old[i].number != 0) {
            place(table, old[i]);
        }
    }
}

uint32_t intern_add(struct intern *table, struct text key, struct arena *arena)
{
    if (table->count == table->slot_count / 2) {
        grow(table);
    }
    char *copy = arena_alloc(arena, key.size);
    if (key.size > 0) {
        memcpy(copy, key.data, key.size);
    }
    table->entries[table->count] = (struct text){copy, key.size};
    table->count++;
    place(table, (struct intern_slot){hash_of(key), table->count});
    return table->count - 1;
}

uint32_t intern_get(struct intern *table, struct text key, struct arena *arena)
{
    uint32_t number = intern_find(table, key);
    return number != INTERN_NONE ? number : intern_add(table, key, arena);
}

void intern_clear(struct intern *table)
{
    if (table->slot_count > SLOTS_KEPT_MAX) {
        intern_release(table);
    } else if (table->count > 0) {
        memset(table->slots, 0, table->slot_count * sizeof *table->slots);
        table->count = 0;
    }
}

void intern_release(struct intern *table)
{
    g_free(table->entries);
    g_free(table->slots);
    *table = (struct intern){0};
}
