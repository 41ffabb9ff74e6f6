/* Numbers distinct 64-bit keys from 0, in order of first sight. Grouping looks one up for every
 * event, where GHashTable would cost more than all the rest. */
#ifndef SERVER_QUERY_NUMBERING_H
#define SERVER_QUERY_NUMBERING_H

#include <glib.h>
#include <stdint.h>

enum {
    NUMBERING_KEY_BYTES = 40 /* About what each key takes. */
};

/* Starts zeroed. */
struct numbering {
    uint64_t *keys;
    uint32_t count;
    uint32_t *slots; /* A number plus one; 0 is free. At most a quarter are taken. */
    unsigned slot_bits;
};

void numbering_release(struct numbering *numbering);
/* For a key that it lacks. */
uint32_t numbering_add(struct numbering *numbering, uint64_t key);

static inline uint32_t numbering_first_slot(const struct numbering *numbering, uint64_t key)
{
    return (uint32_t)((key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> 32) >>
           (32 - numbering->slot_bits);
}

static inline uint32_t numbering_get(struct numbering *numbering, uint64_t key)
{
    if (numbering->count > 0) {
        uint32_t last = (UINT32_C(1) << numbering->slot_bits) - 1;
        for (uint32_t at = numbering_first_slot(numbering, key); numbering->slots[at] != 0;
             at = (at + 1) & last) {
            if (G_LIKELY(numbering->keys[numbering->slots[at] - 1] == key)) {
                return numbering->slots[at] - 1;
            }
        }
    }
    return numbering_add(numbering, key);
}

#endif
