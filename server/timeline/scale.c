/* Each missing bound takes a walk of its own, from the extent that may hold the outermost event.
 * After the first match, nearly all the others are passed by. */
#include "server/timeline/scale.h"

#include "server/query/walk.h"

#define SIGN_BIT (UINT64_C(1) << 63)

struct search {
    bool is_for_end;
    atomic_bool has_found;
    _Atomic uint64_t best_rank;
};

/* The further out, the lower. */
static uint64_t rank(const struct search *search, int64_t time_ns, int64_t dur_ns)
{
    if (!search->is_for_end) {
        return (uint64_t)time_ns ^ SIGN_BIT;
    }
    int64_t end_ns = (int64_t)MIN((__int128)time_ns + dur_ns + 1, INT64_MAX);
    return ~((uint64_t)end_ns ^ SIGN_BIT);
}

static uint64_t order(void *context, const struct store_extent *extent)
{
    const struct search *search = context;
    return rank(search, search->is_for_end ? extent->last_ns : extent->first_ns,
                extent->longest_ns);
}

static bool can_pass_by(void *context, const struct store_extent *extent)
{
    struct search *search = context;
    return atomic_load(&search->has_found) &&
           order(context, extent) >= atomic_load(&search->best_rank);
}

static bool visit(void *context, size_t worker G_GNUC_UNUSED, const struct selection *selection,
                  struct error *err G_GNUC_UNUSED)
{
    struct search *search = context;
    const struct batch *batch = selection->batch;
    uint64_t best = UINT64_MAX;
    for (uint32_t i = 0; i < selection->count; i++) {
        uint32_t row = selection->rows[i];
        int64_t dur_ns = batch_has_dur(batch, row) ? (int64_t)batch->columns[BATCH_DUR][row] : 0;
        uint64_t own = rank(search, (int64_t)batch->columns[BATCH_TIME][row], dur_ns);
        best = MIN(best, own);
    }
    uint64_t known = atomic_load(&search->best_rank);
    while (best < known && !atomic_compare_exchange_weak(&search->best_rank, &known, best)) {
    }
    atomic_store(&search->has_found, true);
    return true;
}

static bool find_bound(struct query *query, struct bench *bench, bool is_end, bool *has_bound,
                       int64_t *bound_ns, struct error *err)
{
    if (*has_bound) {
        return true;
    }
    struct search search = {.is_for_end = is_end, .best_rank = UINT64_MAX};
    struct visitor visitor = {
        .context = &search,
        .parts = {.columns = BATCH_PART(BATCH_TIME) | BATCH_PART(BATCH_DUR)},
        .visit = visit,
        .order = order,
        .can_pass_by = can_pass_by,
        .overlaps = true,
    };
    query->lost = 0;
    bool done = walk_events(query, bench, &visitor, err);
    *has_bound = search.has_found;
    *bound_ns = (int64_t)((is_end ? ~search.best_rank : search.best_rank) ^ SIGN_BIT);
    return done;
}

bool scale_fit(struct scale *scale, struct query *query, struct bench *bench, struct error *err)
{
    scale->from_ns = query->range.from_ns;
    scale->to_ns = query->range.to_ns;
    scale->pixel_ns = 1;
    if (!find_bound(query, bench, false, &scale->has_from, &scale->from_ns, err) ||
        (scale->has_from && !find_bound(query, bench, true, &scale->has_to, &scale->to_ns, err))) {
        return false;
    }
    if (scale->has_from && scale->has_to && scale->from_ns < scale->to_ns) {
        uint64_t length_ns = (uint64_t)scale->to_ns - (uint64_t)scale->from_ns;
        scale->pixel_ns = (length_ns - 1) / scale->width + 1;
    }
    return true;
}
