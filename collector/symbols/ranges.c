#include "collector/symbols/ranges.h"

#include <stdbool.h>

enum {
    RANGES_MAX = 4 << 20,
    /* Hand-written assembly nests a few symbols in another. */
    NESTED_MAX = 16,
};

GArray *ranges_new(void)
{
    return g_array_new(false, false, sizeof(struct range));
}

void ranges_add(GArray *ranges, struct range range)
{
    if (range.start != 0 && range.start < range.end && ranges->len < RANGES_MAX) {
        g_array_append_val(ranges, range);
    }
}

static int order(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare(const void *a, const void *b)
{
    const struct range *first = a;
    const struct range *second = b;
    if (first->start != second->start) {
        return order(first->start, second->start);
    }
    return first->end != second->end ? order(second->end, first->end)
                                     : order(first->rank, second->rank);
}

void ranges_sort(GArray *ranges)
{
    g_array_sort(ranges, compare);
    struct range *all = (struct range *)ranges->data;
    guint kept = 0;
    for (guint i = 0; i < ranges->len; i++) {
        if (kept == 0 || all[i].start != all[kept - 1].start || all[i].end != all[kept - 1].end) {
            all[kept++] = all[i];
        }
    }
    g_array_set_size(ranges, kept);
}

const struct range *ranges_find(const GArray *ranges, uint64_t address)
{
    const struct range *all = (const struct range *)ranges->data;
    guint after = 0;
    for (guint high = ranges->len; after < high;) {
        guint middle = after + (high - after) / 2;
        if (all[middle].start <= address) {
            after = middle + 1;
        } else {
            high = middle;
        }
    }
    for (guint back = 1; back <= MIN(after, NESTED_MAX); back++) {
        if (address < all[after - back].end) {
            return &all[after - back];
        }
    }
    return NULL;
}
