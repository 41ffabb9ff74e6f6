#include "common/formats/chrome/tiers.h"

#include <glib.h>

enum {
    /* Of all threads. Past this all are forgotten. */
    TIERS_REMEMBERED = 8000
};

struct extent {
    int64_t start_ns;
    int64_t end_ns;
};

struct ring {
    unsigned count;
    unsigned newest;
    struct extent spans[CHROME_TIER_SPANS];
};

struct tier {
    struct tier *next;
    int64_t last_end_ns;
    struct ring latest;
    struct ring outermost; /* Reaches further back. */
};

struct chrome_tiers {
    GHashTable *firsts; /* A thread, to its first tier. */
    GPtrArray *all;
};

struct chrome_tiers *chrome_tiers_new(void)
{
    struct chrome_tiers *tiers = g_new(struct chrome_tiers, 1);
    tiers->firsts = g_hash_table_new(NULL, NULL);
    tiers->all = g_ptr_array_new_with_free_func(g_free);
    return tiers;
}

void chrome_tiers_free(struct chrome_tiers *tiers)
{
    g_hash_table_unref(tiers->firsts);
    g_ptr_array_unref(tiers->all);
    g_free(tiers);
}

static struct tier *add_tier(struct chrome_tiers *tiers)
{
    struct tier *tier = g_new0(struct tier, 1);
    tier->last_end_ns = INT64_MIN;
    g_ptr_array_add(tiers->all, tier);
    return tier;
}

static bool encloses(struct extent outer, struct extent inner)
{
    return outer.start_ns <= inner.start_ns && inner.end_ns <= outer.end_ns;
}

static bool crosses_ring(const struct ring *ring, struct extent span)
{
    for (unsigned age = 0; age < ring->count; age++) {
        struct extent other = ring->spans[(ring->newest - age) % CHROME_TIER_SPANS];
        bool overlaps = other.start_ns < span.end_ns && span.start_ns < other.end_ns;
        if (overlaps && !encloses(span, other) && !encloses(other, span)) {
            return true;
        }
    }
    return false;
}

static bool crosses_any(const struct tier *tier, struct extent span)
{
    return span.start_ns < tier->last_end_ns &&
           (crosses_ring(&tier->latest, span) || crosses_ring(&tier->outermost, span));
}

static void push(struct ring *ring, struct extent span)
{
    ring->newest++;
    ring->spans[ring->newest % CHROME_TIER_SPANS] = span;
    ring->count = MIN(ring->count + 1, CHROME_TIER_SPANS);
}

static void remember(struct tier *tier, struct extent span)
{
    /* Spans mostly come in the order of their ends, so a parent can stand for its children. */
    struct ring *outermost = &tier->outermost;
    while (outermost->count > 0 &&
           encloses(span, outermost->spans[outermost->newest % CHROME_TIER_SPANS])) {
        outermost->newest--;
        outermost->count--;
    }
    push(outermost, span);
    push(&tier->latest, span);
    tier->last_end_ns = MAX(tier->last_end_ns, span.end_ns);
}

unsigned chrome_tiers_place(struct chrome_tiers *tiers, uint64_t thread, int64_t time_ns,
                            int64_t dur_ns, bool is_async)
{
    struct extent span = {time_ns, time_ns > INT64_MAX - dur_ns ? INT64_MAX : time_ns + dur_ns};
    if (tiers->all->len >= TIERS_REMEMBERED) {
        g_hash_table_remove_all(tiers->firsts);
        g_ptr_array_set_size(tiers->all, 0);
    }
    struct tier *tier = g_hash_table_lookup(tiers->firsts, GSIZE_TO_POINTER(thread));
    if (tier == NULL) {
        tier = add_tier(tiers);
        g_hash_table_insert(tiers->firsts, GSIZE_TO_POINTER(thread), tier);
    }
    unsigned number = 0;
    for (; number < CHROME_TIERS_MAX - 1; number++) {
        if (!(is_async && number == 0) && !crosses_any(tier, span)) {
            break;
        }
        if (tier->next == NULL) {
            tier->next = add_tier(tiers);
        }
        tier = tier->next;
    }
    remember(tier, span);
    return number;
}
