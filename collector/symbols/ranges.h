/* Finds which of many ranges of addresses covers one. */
#ifndef COLLECTOR_SYMBOLS_RANGES_H
#define COLLECTOR_SYMBOLS_RANGES_H

#include <glib.h>
#include <stdint.h>

struct range {
    uint64_t start;
    uint64_t end; /* Excluded. */
    uint64_t value;
    uint64_t rank; /* Of equal ranges the lowest is kept. */
};

/* An array of struct range. */
GArray *ranges_new(void);
/* Leaves out an empty range, and one at 0, where linkers put what they have discarded. */
void ranges_add(GArray *ranges, struct range range);
/* Call once, between adding and finding. */
void ranges_sort(GArray *ranges);
/* The innermost, or NULL. */
const struct range *ranges_find(const GArray *ranges, uint64_t address);

#endif
