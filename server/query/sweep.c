#include "server/query/sweep.h"

#include "server/query/selection.h"

struct sweep {
    struct store_view *view;
    struct selector selector;
    size_t extent;
    struct store_place place;
    uint64_t last_first; /* Of the last step. */
};

static bool can_pass_by(const struct sweep *sweep, const struct store_extent *extent)
{
    return !selection_reaches(extent->last_ns, extent->longest_ns, sweep->selector.range.from_ns) ||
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
    bool overlaps = reach == SWEEP_OVERLAPPING;
    *sweep = (struct sweep){
        .selector = {
            .filter = filter, .range = range, .parts = *BATCH_PARTS_ALL, .overlaps = overlaps}};
    struct store_positions ends = store_ends(bench->store);
    sweep->view =
        store_view_new(bench->store, overlaps ? selection_overlap_range(range) : range, &ends);
    if (outline == NULL) {
        return sweep;
    }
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
        enum store_read result =
            selection_next(&sweep->selector, bench, &sweep->place, extent.end, &selection, err);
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
