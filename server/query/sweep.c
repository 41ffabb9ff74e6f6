#include "server/query/sweep.h"

#include "server/query/selection.h"

struct sweep {
    struct store_view *view;
    struct selector selector;
    int64_t from_ns; /* Events that start before it must reach it. */
    size_t extent;
    struct store_place place;
    uint64_t last_first; /* Of the last step. */
};

/* Whether a span that starts before `from_ns` is still under way then. */
static bool reaches(int64_t time_ns, int64_t dur_ns, int64_t from_ns)
{
    return time_ns >= from_ns || (__int128)time_ns + dur_ns > from_ns;
}

static bool can_pass_by(const struct sweep *sweep, const struct store_extent *extent)
{
    return !reaches(extent->last_ns, extent->longest_ns, sweep->from_ns) ||
           selection_can_pass_by(sweep->selector.filter, extent);
}

static bool count_lost(struct bench *bench, const struct store_extent *extent,
                       struct time_range range, uint64_t *lost, struct error *err)
{
    if (!extent->may_have_losses || !time_range_meets(range, extent->first_ns, extent->last_ns)) {
        return true;
    }
    struct selector selector = {.range = range};
    struct store_place place = {.position = extent->first};
    struct selection selection;
    enum store_read result;
    while ((result = selection_next(&selector, bench, &place, extent->end, &selection, err)) ==
           STORE_READ_ENTRY) {
        *lost = batch_add_lost(*lost, selection.lost);
    }
    return result == STORE_READ_END;
}

struct sweep *sweep_new(struct bench *bench, struct filter *filter, struct time_range range,
                        enum sweep_reach reach, struct sweep_outline *outline, struct error *err)
{
    struct sweep *sweep = g_new(struct sweep, 1);
    *sweep =
        (struct sweep){.selector = {filter, range, *BATCH_PARTS_ALL}, .from_ns = range.from_ns};
    if (reach == SWEEP_OVERLAPPING && range.from_ns < range.to_ns) {
        sweep->selector.range.from_ns = INT64_MIN;
    }
    sweep->view =
        store_view_new(bench->store, sweep->selector.range, store_bounds(bench->store).end);
    store_reader_use(bench->reader, sweep->view);
    *outline = (struct sweep_outline){0};
    for (size_t i = 0; i < store_view_count(sweep->view); i++) {
        struct store_extent extent = store_view_extent(sweep->view, i);
        outline->events_most += can_pass_by(sweep, &extent) ? 0 : extent.end - extent.first;
        if (!count_lost(bench, &extent, range, &outline->lost, err)) {
            sweep_free(sweep);
            return NULL;
        }
    }
    return sweep;
}

void sweep_free(struct sweep *sweep)
{
    if (sweep != NULL) {
        store_view_free(sweep->view);
        g_free(sweep);
    }
}

static void keep_reaching(const struct sweep *sweep, struct selection *selection)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < selection->count; i++) {
        const struct batch *batch = selection->batch;
        uint32_t row = selection->rows[i];
        selection->rows[kept] = row;
        kept += reaches((int64_t)batch->columns[BATCH_TIME][row],
                        batch_has_dur(batch, row) ? (int64_t)batch->columns[BATCH_DUR][row] : 0,
                        sweep->from_ns);
    }
    selection->count = kept;
}

static enum store_read select_next(struct sweep *sweep, struct bench *bench, uint64_t end,
                                   struct selection *selection, struct error *err)
{
    struct selector selector = sweep->selector;
    enum store_read result = selection_next(&selector, bench, &sweep->place, end, selection, err);
    if (result != STORE_READ_ENTRY || selector.range.from_ns == sweep->from_ns) {
        return result;
    }
    if (!selection->is_hole) {
        keep_reaching(sweep, selection);
        return result;
    }
    /* A hole takes its time from the range, so it is read again with the one that was asked for. */
    struct store_place hole = {.position = selection->first};
    selector.range.from_ns = sweep->from_ns;
    selection->count = 0;
    result =
        selection_next(&selector, bench, &hole, MIN(sweep->place.position, end), selection, err);
    return result == STORE_READ_END ? STORE_READ_ENTRY : result;
}

enum sweep_step sweep_next(struct sweep *sweep, struct bench *bench, struct sweep_rows *rows,
                           struct error *err)
{
    store_reader_use(bench->reader, sweep->view);
    for (; sweep->extent < store_view_count(sweep->view); sweep->extent++) {
        struct store_extent extent = store_view_extent(sweep->view, sweep->extent);
        if (can_pass_by(sweep, &extent)) {
            continue;
        }
        sweep->place.position = MAX(sweep->place.position, extent.first);
        struct selection selection;
        enum store_read result = select_next(sweep, bench, extent.end, &selection, err);
        if (result == STORE_READ_FAILED) {
            return SWEEP_FAILED;
        }
        if (result == STORE_READ_ENTRY) {
            sweep->last_first = selection.first;
            *rows = (struct sweep_rows){selection.batch, selection.rows, selection.count};
            return SWEEP_ROWS;
        }
        sweep->place = (struct store_place){0};
    }
    return SWEEP_END;
}

void sweep_put_back(struct sweep *sweep, uint32_t row)
{
    sweep->place.position = sweep->last_first + row;
}
