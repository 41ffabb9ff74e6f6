#include "server/query/selection.h"

#define LOSS_COLUMNS (BATCH_PART(BATCH_TIME) | BATCH_PART(BATCH_TYPE) | BATCH_PART(BATCH_VALUE))

static uint64_t count_lost(const struct batch *batch, uint32_t row, uint64_t end_row,
                           struct time_range range)
{
    uint64_t lost = 0;
    for (; row < MIN(end_row, batch->count); row++) {
        int64_t time_ns = (int64_t)batch->columns[BATCH_TIME][row];
        if (time_range_meets(range, time_ns, time_ns)) {
            lost = batch_add_lost(lost, batch_row_lost(batch, row));
        }
    }
    return lost;
}

/* Keeps the rows from `row` up to `end_row`. */
static void clip(struct selection *selection, uint32_t row, uint64_t end_row)
{
    while (selection->count > 0 && selection->rows[0] < row) {
        selection->rows++;
        selection->count--;
    }
    while (selection->count > 0 && selection->rows[selection->count - 1] >= end_row) {
        selection->count--;
    }
}

static bool lacks_trace(const struct filter *filter, struct bench *bench,
                        const struct store_entry *entry)
{
    uint64_t low = filter_required_trace(filter);
    return low != 0 && filter_has_met_all_fields(filter) &&
           !store_may_hold_trace(bench->reader, entry, low);
}

static bool row_reaches(const struct batch *batch, uint32_t row, int64_t from_ns)
{
    return selection_reaches(
        (int64_t)batch->columns[BATCH_TIME][row],
        batch_has_dur(batch, row) ? (int64_t)batch->columns[BATCH_DUR][row] : 0, from_ns);
}

/* The filter sees no earlier events than it must, since it notes the fields of all that it sees. */
static uint32_t select_overlapping(const struct selector *selector, const struct batch *batch,
                                   uint32_t *rows)
{
    struct time_range range = selector->range;
    int64_t first_ns = range.from_ns;
    for (uint32_t row = 0; row < batch->count; row++) {
        int64_t time_ns = (int64_t)batch->columns[BATCH_TIME][row];
        if (time_ns < first_ns && row_reaches(batch, row, range.from_ns)) {
            first_ns = time_ns;
        }
    }
    uint32_t count = filter_select(selector->filter, batch, first_ns, range.to_ns, rows);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        rows[kept] = rows[i];
        kept += row_reaches(batch, rows[i], range.from_ns);
    }
    return kept;
}

static bool looks_back(const struct selector *selector)
{
    struct time_range range = selector->range;
    return selector->overlaps && selection_overlap_range(range).from_ns < range.from_ns;
}

/* Decodes what the filter needs, and the rest only if some event matches. */
static bool select_rows(const struct selector *selector, struct bench *bench,
                        struct store_entry *entry, uint64_t end, struct selection *selection,
                        struct error *err)
{
    struct time_range range = selector->range;
    bool is_in_range = time_range_covers(range, entry->header.first_ns, entry->header.last_ns);
    bool is_whole = is_in_range && entry->row == 0 && entry->end <= end;
    *selection = (struct selection){
        .bench = bench, .first = entry->first, .lost = batch_add_lost(0, entry->lost)};
    bool counts_rows = entry->lost > 0 && !is_whole;
    if (!counts_rows && (selector->filter == NULL || lacks_trace(selector->filter, bench, entry))) {
        return true;
    }
    struct batch_parts parts = {0};
    if (selector->filter != NULL) {
        parts = *filter_parts(selector->filter);
    }
    parts.columns |= (is_in_range ? 0 : BATCH_PART(BATCH_TIME)) | (counts_rows ? LOSS_COLUMNS : 0);
    bool has_earlier = looks_back(selector) && entry->header.first_ns < range.from_ns;
    parts.columns |= has_earlier ? BATCH_PART(BATCH_DUR) : 0;
    struct batch *batch = store_decode(bench->reader, entry, &parts, err);
    if (batch == NULL) {
        return false;
    }
    selection->batch = batch;
    selection->first = entry->first; /* Decoding may have made it a hole. */
    if (counts_rows) {
        selection->lost = count_lost(batch, entry->row, end - entry->first, range);
    }
    if (selector->filter != NULL) {
        selection->rows = bench->rows;
        selection->count = has_earlier ? select_overlapping(selector, batch, bench->rows)
                                       : filter_select(selector->filter, batch, range.from_ns,
                                                       range.to_ns, bench->rows);
        clip(selection, entry->row, end - entry->first);
    }
    parts = selector->parts;
    parts.is_all |= selection->count <= selector->few;
    selection->has_all_parts = parts.is_all;
    parts.rows = selection->rows;
    parts.row_count = selection->count;
    return selection->count == 0 || store_decode(bench->reader, entry, &parts, err) != NULL;
}

enum store_read selection_read(struct bench *bench, struct store_place *place, uint64_t end,
                               struct time_range range, struct store_entry *entry,
                               struct error *err)
{
    enum store_read result = store_read(bench->reader, place, end, range, entry, err);
    if (result == STORE_READ_GAP) {
        error_set(err, ERROR_BUSY,
                  "retention removed events before they could be read; "
                  "try again with a later `from`");
        return STORE_READ_FAILED;
    }
    return result;
}

static enum store_read select_next(const struct selector *selector, struct bench *bench,
                                   struct store_place *place, uint64_t end,
                                   struct selection *selection, struct error *err)
{
    struct store_entry entry;
    struct time_range starts =
        selector->overlaps ? selection_overlap_range(selector->range) : selector->range;
    enum store_read result = selection_read(bench, place, end, starts, &entry, err);
    if (result != STORE_READ_ENTRY) {
        return result;
    }
    bool was_hole = entry.is_hole;
    bool done = select_rows(selector, bench, &entry, end, selection, err);
    if (done && entry.is_hole && !was_hole) {
        done = select_rows(selector, bench, &entry, end, selection, err);
    }
    selection->is_hole = entry.is_hole;
    return done ? STORE_READ_ENTRY : STORE_READ_FAILED;
}

enum store_read selection_next(const struct selector *selector, struct bench *bench,
                               struct store_place *place, uint64_t end, struct selection *selection,
                               struct error *err)
{
    enum store_read result = select_next(selector, bench, place, end, selection, err);
    if (result != STORE_READ_ENTRY || !selection->is_hole || !looks_back(selector)) {
        return result;
    }
    /* A hole takes its time from the range, so it is read again with the one that was asked for. */
    struct selector starting = *selector;
    starting.overlaps = false;
    struct store_place hole = {.position = selection->first};
    selection->count = 0;
    selection->lost = 0;
    result = select_next(&starting, bench, &hole, MIN(place->position, end), selection, err);
    return result == STORE_READ_END ? STORE_READ_ENTRY : result;
}

bool selection_can_pass_by(const struct filter *filter, const struct store_extent *extent)
{
    struct filter_bounds bounds = {extent->first_ns, extent->last_ns, extent->shortest_ns,
                                   extent->longest_ns};
    return !filter_may_match(filter, bounds) && filter_has_met_all_fields(filter);
}
