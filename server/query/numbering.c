#include "server/query/numbering.h"

enum {
    SLOT_BITS_MIN = 8
};

void numbering_release(struct numbering *numbering)
{
    g_free(numbering->keys);
    g_free(numbering->slots);
    *numbering = (struct numbering){0};
}

static size_t capacity(const struct numbering *numbering)
{
    return ((size_t)1 << numbering->slot_bits) / 4;
}

static void place(struct numbering *numbering, uint32_t number)
{
    uint32_t last = (UINT32_C(1) << numbering->slot_bits) - 1;
    uint32_t at = numbering_first_slot(numbering, numbering->keys[number]);
    while (numbering->slots[at] != 0) {
        at = (at + 1) & last;
    }
    numbering->slots[at] = number + 1;
}

uint32_t numbering_add(struct numbering *numbering, uint64_t key)
{
    if (numbering->count == capacity(numbering)) {
        numbering->slot_bits = MAX(numbering->slot_bits + 1, SLOT_BITS_MIN);
        numbering->keys = g_renew(uint64_t, numbering->keys, capacity(numbering));
        g_free(numbering->slots);
        numbering->slots = g_new0(uint32_t, (size_t)1 << numbering->slot_bits);
        for (uint32_t number = 0; number < numbering->count; number++) {
            place(numbering, number);
        }
    }
    numbering->keys[numbering->count] = key;
    place(numbering, numbering->count);
    return numbering->count++;
}
