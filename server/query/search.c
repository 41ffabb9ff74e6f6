#include "server/query/search.h"

struct run {
    struct search *search;
    struct bench *bench;
    struct best best;
    bool was_overtaken; /* By retention. */
};

/* Reads the next entry below `end`. False at the end, and on a failure, which sets err->code. */
static bool read_entry(struct run *run, struct store_place *place, uint64_t end,
                       struct store_entry *entry, struct error *err)
{
    if (atomic_load_explicit(&run->search->is_cancelled, memory_order_relaxed)) {
        error_set(err, ERROR_BUSY, "the client left");
        return false;
    }
    enum store_read result =
        store_read(run->bench->reader, place, end, run->search->range, entry, err);
    run->was_overtaken |= result == STORE_READ_GAP;
    return result == STORE_READ_ENTRY;
}

/* Ranking. */

/* The first and the last `high` that events of these times can have. */
static uint64_t first_high(struct sort sort, int64_t first_ns, int64_t last_ns)
{
    return rank_of_time(sort, sort.is_descending ? last_ns : first_ns);
}

static uint64_t last_high(struct sort sort, int64_t first_ns, int64_t last_ns)
{
    return rank_of_time(sort, sort.is_descending ? first_ns : last_ns);
}

static bool can_pass_by(const struct run *run, int64_t first_ns, int64_t last_ns)
{
    const struct search *search = run->search;
    if (search->sort.column != BATCH_TIME) {
        return false;
    }
    if (search->has_after && last_high(search->sort, first_ns, last_ns) < search->after.high) {
        return true;
    }
    /* The first page warns of a field that no event has, which takes looking at them all. */
    return run->best.count == run->best.capacity &&
           first_high(search->sort, first_ns, last_ns) > run->best.ranks[0].high &&
           (search->has_after || filter_has_met_all_fields(search->filter));
}

static void rank_entry(struct run *run, struct store_entry *entry)
{
    const struct search *search = run->search;
    const struct batch *batch = store_decode(run->bench->reader, entry);
    uint32_t *rows = run->bench->rows;
    uint32_t count =
        filter_select(search->filter, batch, search->range.from_ns, search->range.to_ns, rows);
    for (uint32_t i = 0; i < count; i++) {
        /* The likely winners first, so that the rest are turned away at the heap's top. */
        uint32_t row = rows[search->sort.is_descending ? count - 1 - i : i];
        struct rank rank = rank_of(search->sort, batch, row, entry->first + row);
        if (!search->has_after || rank_before(search->after, rank)) {
            best_offer(&run->best, rank);
        }
    }
}

static int compare_extents(const void *a, const void *b, void *context)
{
    const struct store_extent *left = a;
    const struct store_extent *right = b;
    struct sort sort = *(const struct sort *)context;
    uint64_t left_high = first_high(sort, left->first_ns, left->last_ns);
    uint64_t right_high = first_high(sort, right->first_ns, right->last_ns);
    return (left_high > right_high) - (left_high < right_high);
}

static bool rank_all(struct run *run, struct error *err)
{
    struct search *search = run->search;
    g_autoptr(GArray) extents = store_list_extents(run->bench->store, search->range, search->end);
    if (search->sort.column == BATCH_TIME) {
        g_array_sort_with_data(extents, compare_extents, &search->sort);
    }
    for (size_t i = 0; i < extents->len && err->code == ERROR_NONE; i++) {
        const struct store_extent *extent = &g_array_index(extents, struct store_extent, i);
        if (can_pass_by(run, extent->first_ns, extent->last_ns)) {
            continue;
        }
        struct store_place place = {.position = extent->first};
        struct store_entry entry;
        while (read_entry(run, &place, extent->end, &entry, err)) {
            if (!can_pass_by(run, entry.header.first_ns, entry.header.last_ns)) {
                rank_entry(run, &entry);
            }
        }
    }
    best_sort(&run->best);
    return err->code == ERROR_NONE;
}

/* Rendering. It goes in the order of the log, so that each frame is decoded once. */

struct winner {
    uint64_t position;
    uint32_t place; /* In the answer. */
    uint32_t bytes; /* 0 if it could not be read again. */
    size_t offset;  /* In the rendered text. */
};

static int compare_positions(const void *a, const void *b)
{
    uint64_t left = ((const struct winner *)a)->position;
    uint64_t right = ((const struct winner *)b)->position;
    return (left > right) - (left < right);
}

static int compare_places(const void *a, const void *b)
{
    return (int)((const struct winner *)a)->place - (int)((const struct winner *)b)->place;
}

/* Renders the first winner and those after it in the same frame. Returns how many it passed. */
static size_t render_frame(struct run *run, struct winner *winners, size_t count, GString *text,
                           struct error *err)
{
    struct store_place place = {.position = winners[0].position};
    struct store_entry entry;
    if (!read_entry(run, &place, place.position + 1, &entry, err)) {
        return 1;
    }
    struct batch *batch = store_decode(run->bench->reader, &entry);
    struct event_json *writer = run->bench->writers[run->search->with_frames];
    event_json_begin(writer, batch);
    size_t done = 0;
    do {
        struct winner *winner = &winners[done++];
        /* A frame that has turned corrupt since it was ranked is now a single loss. */
        if (winner->position - entry.first < batch->count) {
            winner->offset = text->len;
            event_json_append(writer, (uint32_t)(winner->position - entry.first), text);
            winner->bytes = (uint32_t)(text->len - winner->offset);
        }
    } while (done < count && winners[done].position < entry.end &&
             text->len <= SEARCH_ANSWER_BYTES_MAX);
    return done;
}

/* Renders the best `count`. Returns how many it passed, which is fewer if they are too large. */
static size_t render(struct run *run, size_t count, GString *out, struct error *err)
{
    g_autofree struct winner *winners = g_new(struct winner, count);
    for (size_t i = 0; i < count; i++) {
        winners[i] = (struct winner){
            .position = rank_position(run->search->sort, run->best.ranks[i]), .place = i};
    }
    qsort(winners, count, sizeof *winners, compare_positions);
    g_autoptr(GString) text = g_string_new(NULL);
    size_t done = 0;
    while (done < count && text->len <= SEARCH_ANSWER_BYTES_MAX && err->code == ERROR_NONE) {
        done += render_frame(run, winners + done, count - done, text, err);
    }
    if (count > 1 && text->len > SEARCH_ANSWER_BYTES_MAX) {
        return done - 1;
    }
    qsort(winners, count, sizeof *winners, compare_places);
    size_t start = out->len;
    for (size_t i = 0; i < count; i++) {
        if (winners[i].bytes > 0) {
            g_string_append(out, out->len > start ? "," : "");
            g_string_append_len(out, text->str + winners[i].offset, winners[i].bytes);
        }
    }
    return count;
}

static bool render_page(struct run *run, GString *out, struct error *err)
{
    struct search *search = run->search;
    size_t count = MIN(run->best.count, search->limit);
    if (count == 0) {
        return true;
    }
    for (size_t fitted; (fitted = render(run, count, out, err)) < count;) {
        count = MAX(fitted * 3 / 4, 1);
    }
    search->has_more = run->best.count > count;
    search->last = run->best.ranks[count - 1];
    return err->code == ERROR_NONE;
}

bool search_run(struct search *search, struct bench *bench, GString *out, GPtrArray *warnings,
                struct error *err)
{
    /* One more than the page holds tells whether another follows. */
    g_autofree struct rank *ranks = g_new(struct rank, search->limit + 1);
    struct run run = {search, bench, {ranks, 0, search->limit + 1}, false};
    err->code = ERROR_NONE;
    if (!rank_all(&run, err) || !render_page(&run, out, err)) {
        return false;
    }
    /* A later page has passed events by, so a field that it has not met may well be there. */
    if (!search->has_after || filter_has_met_all_fields(search->filter)) {
        filter_add_warnings(search->filter, warnings);
    }
    if (run.was_overtaken) {
        g_ptr_array_add(warnings, g_strdup("retention removed events while the query ran"));
    }
    return true;
}
