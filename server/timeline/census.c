#include "server/timeline/census.h"

#include "server/query/numbering.h"
#include "server/query/walk.h"
#include "server/timeline/lookup.h"

/* In a lane's weight, above its count of events: it has losses or unfinished spans. */
#define TROUBLED (UINT64_C(1) << 63)

enum {
    RUN_ROWS = 256
};

/* One worker's. */
struct poll {
    struct lookup lookup;
    struct allowance allowance;
    GArray *weights;         /* Of each lane. */
    struct numbering titles; /* Of legend_key(). */
    GArray *title_counts;
};

struct census {
    struct legend *legend;
    struct poll polls[WORKERS_LANES_MAX];
};

static inline uint64_t *count_at(struct poll *poll, GArray *counts, uint32_t index)
{
    if (G_UNLIKELY(index >= counts->len)) {
        (void)allowance_take(&poll->allowance, (index + 1 - counts->len) * sizeof(uint64_t));
        g_array_set_size(counts, index + 1);
    }
    return &g_array_index(counts, uint64_t, index);
}

static void count_title(struct poll *poll, uint64_t key, uint64_t events)
{
    uint32_t number = numbering_get(&poll->titles, key);
    if (number == poll->title_counts->len) {
        (void)allowance_take(&poll->allowance, NUMBERING_KEY_BYTES);
    }
    *count_at(poll, poll->title_counts, number) += events;
}

static void count_row(struct poll *poll, uint32_t row)
{
    const uint64_t *const *columns = poll->lookup.batch->columns;
    const struct style *style = lookup_style(&poll->lookup, columns[BATCH_TYPE][row]);
    uint32_t lane = lookup_slot(&poll->lookup, columns[BATCH_THREAD][row], style);
    uint64_t *weight = count_at(poll, poll->weights, lane);
    (*weight)++;
    if (style->is_unfinished || style->kind == TRACK_LOSS) {
        *weight |= TROUBLED;
    } else if (poll->lookup.legend->level == LANE_THREAD && track_kind_has_title(style->kind)) {
        count_title(poll, legend_key(lane, style->kind, style->title), 1);
    }
}

/* As the canvas does, it finds the lanes of a run before it counts in any. */
static void count_run(struct poll *poll, const uint32_t *rows, size_t count)
{
    const struct lookup lookup = poll->lookup;
    const uint64_t *types = lookup.batch->columns[BATCH_TYPE];
    const uint64_t *threads = lookup.batch->columns[BATCH_THREAD];
    uint32_t indexes[RUN_ROWS];
    for (size_t i = 0; i < count; i++) {
        indexes[i] = lookup_usual(lookup.slots, threads[rows[i]], &lookup.styles[types[rows[i]]]);
    }
    for (size_t i = 0; i < count; i++) {
        if (G_LIKELY(indexes[i] != 0)) {
            g_array_index(poll->weights, uint64_t, indexes[i] - 1)++;
        } else {
            count_row(poll, rows[i]);
        }
    }
}

static bool visit(void *context, size_t worker, const struct selection *selection,
                  struct error *err)
{
    struct census *census = context;
    struct poll *poll = &census->polls[worker];
    (void)lookup_begin(&poll->lookup, selection->batch);
    for (size_t done = 0; done < selection->count; done += RUN_ROWS) {
        count_run(poll, selection->rows + done, MIN(selection->count - done, RUN_ROWS));
    }
    return allowance_check(&poll->allowance, err) && legend_check(census->legend, err);
}

static void merge(struct poll *whole, const struct poll *part)
{
    for (uint32_t lane = 0; lane < part->weights->len; lane++) {
        uint64_t more = g_array_index(part->weights, uint64_t, lane);
        uint64_t *weight = count_at(whole, whole->weights, lane);
        *weight = (*weight + (more & ~TROUBLED)) | (more & TROUBLED);
    }
    for (uint32_t i = 0; i < part->titles.count; i++) {
        count_title(whole, part->titles.keys[i], g_array_index(part->title_counts, uint64_t, i));
    }
}

/* Choosing, once the first poll has the whole. */

static int compare_lanes(const void *left, const void *right, void *context)
{
    const struct census *census = context;
    const uint64_t *weights = (const uint64_t *)census->polls[0].weights->data;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return weights[a] != weights[b] ? ORDER_OF(weights[b], weights[a])
                                    : legend_compare_lanes(census->legend, a, b);
}

static void choose_lanes(struct census *census)
{
    g_autoptr(GArray) lanes = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (uint32_t lane = 0; lane < census->polls[0].weights->len; lane++) {
        g_array_append_val(lanes, lane);
    }
    g_array_sort_with_data(lanes, compare_lanes, census);
    for (uint32_t slot = 0; slot < MIN(lanes->len, census->legend->limit); slot++) {
        legend_lane(census->legend, g_array_index(lanes, uint32_t, slot))->slot = slot;
    }
}

struct candidate {
    uint64_t key;
    uint64_t events;
};

/* Its lane and kind. */
static uint64_t contest_of(const struct candidate *candidate)
{
    return candidate->key >> 32;
}

static int compare_candidates(const void *left, const void *right, void *legend)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    int order = ORDER_OF(contest_of(a), contest_of(b));
    order = order != 0 ? order : ORDER_OF(b->events, a->events);
    return order != 0 ? order : legend_compare_texts(legend, (uint32_t)a->key, (uint32_t)b->key);
}

static void choose_titles(struct legend *legend, const struct poll *poll)
{
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    for (uint32_t i = 0; i < poll->titles.count; i++) {
        uint64_t key = poll->titles.keys[i];
        uint32_t slot = legend_lane(legend, legend_key_slot(key))->slot;
        if (slot != LEGEND_LEFT_OUT) {
            struct candidate candidate = {legend_key(slot, legend_key_kind(key), (uint32_t)key),
                                          g_array_index(poll->title_counts, uint64_t, i)};
            g_array_append_val(list, candidate);
        }
    }
    g_array_sort_with_data(list, compare_candidates, legend);
    const struct candidate *sorted = (const struct candidate *)list->data;
    for (size_t i = 0; i < list->len; i++) {
        if (i < LEGEND_TITLES_MAX ||
            contest_of(&sorted[i - LEGEND_TITLES_MAX]) != contest_of(&sorted[i])) {
            legend_keep_title(legend, sorted[i].key);
        }
    }
}

static bool choose(struct census *census, struct error *err)
{
    struct poll *whole = &census->polls[0];
    for (size_t worker = 1; worker < WORKERS_LANES_MAX; worker++) {
        merge(whole, &census->polls[worker]);
    }
    legend_settle(census->legend);
    choose_lanes(census);
    choose_titles(census->legend, whole);
    return allowance_check(&whole->allowance, err);
}

bool census_take(struct legend *legend, struct query *query, struct bench *bench, struct error *err)
{
    struct census census = {.legend = legend};
    for (struct poll *poll = census.polls; poll < census.polls + WORKERS_LANES_MAX; poll++) {
        poll->lookup.legend = legend;
        poll->allowance.query = query;
        poll->weights = g_array_new(FALSE, TRUE, sizeof(uint64_t));
        poll->title_counts = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    }
    struct visitor visitor = {
        .context = &census,
        .parts = {.columns = BATCH_PART(BATCH_TYPE) | BATCH_PART(BATCH_THREAD)},
        .visit = visit,
        .overlaps = true,
    };
    bool done = walk_events(query, bench, &visitor, err) && choose(&census, err);
    for (struct poll *poll = census.polls; poll < census.polls + WORKERS_LANES_MAX; poll++) {
        lookup_release(&poll->lookup);
        g_array_unref(poll->weights);
        numbering_release(&poll->titles);
        g_array_unref(poll->title_counts);
        query_refund(query, &poll->allowance.charged_bytes);
    }
    return done;
}
