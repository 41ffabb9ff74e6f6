#include "server/query/search.h"

#include "server/query/walk.h"

struct search {
    struct sort sort;
    const struct rank *after;
    struct early *early;
    GMutex lock; /* For `best`. */
    struct best *best;
    /* An event with a greater `high` is too late for the page. */
    atomic_uint_fast64_t last_high;
};

/* The first and the last `high` that an extent's events can have. */
struct highs {
    uint64_t first;
    uint64_t last;
};

static struct highs find_highs(struct sort sort, const struct store_extent *extent)
{
    if (sort.column == BATCH_VALUE) {
        return (struct highs){0, UINT64_MAX};
    }
    bool is_time = sort.column == BATCH_TIME;
    uint64_t least = rank_of_ns(sort, is_time ? extent->first_ns : extent->shortest_ns);
    uint64_t greatest = rank_of_ns(sort, is_time ? extent->last_ns : extent->longest_ns);
    bool may_lack_field = !is_time && extent->shortest_ns == 0;
    return (struct highs){MIN(least, greatest), may_lack_field ? UINT64_MAX : MAX(least, greatest)};
}

static uint64_t order(void *context, const struct store_extent *extent)
{
    const struct search *search = context;
    return find_highs(search->sort, extent).first;
}

static bool can_pass_by(void *context, const struct store_extent *extent)
{
    struct search *search = context;
    struct highs highs = find_highs(search->sort, extent);
    return highs.first > atomic_load(&search->last_high) ||
           (search->after != NULL && highs.last < search->after->high);
}

/* Only by time are the first that it finds likely to stay on the page. */
static uint32_t few(void *context)
{
    struct search *search = context;
    return search->sort.column == BATCH_TIME ? early_room(search->early) : 0;
}

/* Most events are turned away here, without the lock. */
static uint32_t keep_contenders(struct search *search, const struct selection *selection)
{
    struct sort sort = search->sort;
    uint64_t last_high = atomic_load(&search->last_high);
    if (sort.column == BATCH_VALUE || last_high == UINT64_MAX) {
        return selection->count;
    }
    const uint64_t *values = selection->batch->columns[sort.column];
    uint32_t *rows = selection->rows;
    uint32_t kept = 0;
    for (uint32_t i = 0, count = selection->count; i < count; i++) {
        if (G_UNLIKELY(rank_of_ns(sort, (int64_t)values[rows[i]]) <= last_high)) {
            rows[kept++] = rows[i];
        }
    }
    return kept;
}

static void offer(struct search *search, const struct selection *selection)
{
    uint32_t count = keep_contenders(search, selection);
    if (count == 0) {
        return;
    }
    struct best *best = search->best;
    g_mutex_lock(&search->lock);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t row = selection->rows[search->sort.is_descending ? count - 1 - i : i];
        struct rank rank = rank_of(search->sort, selection->batch, row, selection->first + row);
        if (search->after == NULL || rank_before(*search->after, rank)) {
            best_offer(best, rank);
        }
    }
    if (best->count == best->capacity) {
        atomic_store(&search->last_high, best->ranks[0].high);
    }
    g_mutex_unlock(&search->lock);
}

/* In slices, the likely winners first, so that each slice raises the bar for the next. */
static bool visit(void *context, size_t lane G_GNUC_UNUSED, const struct selection *selection,
                  struct error *err G_GNUC_UNUSED)
{
    enum {
        SLICE_ROWS = 512
    };
    struct search *search = context;
    if (selection->has_all_parts) {
        early_add(search->early, selection);
    }
    struct selection slice = *selection;
    for (uint32_t done = 0; done < selection->count; done += slice.count) {
        slice.count = MIN(selection->count - done, SLICE_ROWS);
        slice.rows = selection->rows +
                     (search->sort.is_descending ? selection->count - done - slice.count : done);
        offer(search, &slice);
    }
    return true;
}

bool search_run(struct query *query, struct bench *bench, struct sort sort,
                const struct rank *after, struct best *best, struct early *early, struct error *err)
{
    struct search search = {
        .sort = sort, .after = after, .best = best, .early = early, .last_high = UINT64_MAX};
    g_mutex_init(&search.lock);
    struct visitor visitor = {
        .context = &search,
        .parts = {.columns = BATCH_PART(sort.column) |
                             (sort.column == BATCH_VALUE ? BATCH_PART(BATCH_TYPE) : 0)},
        .visit = visit,
        .few = few,
        .order = order,
        .can_pass_by = can_pass_by,
    };
    bool done = walk_events(query, bench, &visitor, err);
    g_mutex_clear(&search.lock);
    best_sort(best);
    return done;
}
