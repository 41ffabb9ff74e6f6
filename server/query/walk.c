#include "server/query/walk.h"

#include "server/query/clip.h"

/* Tasks. */

/* The tasks are cut into parts. A lane does those of one part in order, then those of the next. */
struct crew {
    struct query *query;
    size_t count;
    walk_task *run;
    void *context;
    size_t parts;
    struct error *err; /* For the first to fail. */
    atomic_size_t started[WORKERS_LANES_MAX];
    atomic_bool has_failed;
};

static void run_part(struct crew *crew, size_t part, size_t lane, struct bench *bench)
{
    size_t first = crew->count * part / crew->parts;
    size_t end = crew->count * (part + 1) / crew->parts;
    struct error err;
    for (size_t task; !atomic_load(&crew->has_failed) &&
                      (task = first + atomic_fetch_add(&crew->started[part], 1)) < end;) {
        bool done =
            query_goes_on(crew->query, &err) && crew->run(crew->context, task, lane, bench, &err);
        if (!done && !atomic_exchange(&crew->has_failed, true)) {
            *crew->err = err;
        }
    }
}

static void run_tasks(void *context, size_t lane, struct bench *bench)
{
    /* However many lanes there are, they start far apart. */
    static const size_t first_parts[WORKERS_LANES_MAX] = {0, 4, 2, 6, 1, 5, 3, 7};
    struct crew *crew = context;
    store_reader_use(bench->reader, crew->query->view);
    for (size_t i = 0; i < crew->parts; i++) {
        run_part(crew, (first_parts[lane] + i) % crew->parts, lane, bench);
    }
}

static bool run_crew(struct crew *crew, struct bench *bench)
{
    size_t lanes = crew->query->works_alone ? 1 : crew->count;
    workers_share(bench, lanes, run_tasks, crew);
    return !crew->has_failed;
}

bool walk_tasks(struct query *query, struct bench *bench, size_t count, walk_task *run,
                void *context, struct error *err)
{
    return run_crew(&(struct crew){query, count, run, context, .parts = 1, .err = err}, bench);
}

/* Events. */

/* One extent, or all those of a summary. */
struct stretch {
    uint64_t order;
    uint32_t first_extent;
    uint32_t summarised;
};

struct walk {
    struct query *query;
    const struct visitor *visitor;
    GArray *stretches;
    struct {
        struct filter *filter;
        struct clipper *clipper;
        uint64_t lost;
    } lanes[WORKERS_LANES_MAX];
};

static bool can_pass_by(const struct walk *walk, size_t lane, const struct store_extent *extent)
{
    const struct visitor *visitor = walk->visitor;
    const struct filter *filter = walk->lanes[lane].filter;
    /* To warn of a field that no event has takes looking at them all. */
    return selection_can_pass_by(filter, extent) ||
           (visitor->can_pass_by != NULL && visitor->can_pass_by(visitor->context, extent) &&
            (walk->query->skips_field_warnings || filter_has_met_all_fields(filter)));
}

static bool visit(struct walk *walk, size_t lane, struct selection *selection, struct error *err)
{
    if (walk->query->clips && walk->visitor->follows_clip) {
        if (walk->lanes[lane].clipper == NULL) {
            walk->lanes[lane].clipper = clipper_new();
        }
        clipper_cut(walk->lanes[lane].clipper, selection, walk->query->range);
    }
    return walk->visitor->visit(walk->visitor->context, lane, selection, err);
}

/* Without `visits` it only counts the losses. */
static bool read_extent(struct walk *walk, size_t index, bool visits, size_t lane,
                        struct bench *bench, struct error *err)
{
    const struct visitor *visitor = walk->visitor;
    struct store_extent extent = store_view_extent(walk->query->view, index);
    visits = visits && !can_pass_by(walk, lane, &extent);
    if (!visits && !extent.may_have_losses) {
        return true;
    }
    struct selector selector = {
        .filter = visits ? walk->lanes[lane].filter : NULL,
        .range = walk->query->range,
        .parts = visitor->parts,
        .overlaps = visits && visitor->overlaps,
        .few = visitor->few != NULL ? visitor->few(visitor->context) : 0,
    };
    struct store_place place = {.position = extent.first};
    struct selection selection;
    enum store_read result;
    while ((result = selection_next(&selector, bench, &place, extent.end, &selection, err)) ==
           STORE_READ_ENTRY) {
        walk->lanes[lane].lost = batch_add_lost(walk->lanes[lane].lost, selection.lost);
        if (selection.count > 0 && !visit(walk, lane, &selection, err)) {
            return false;
        }
        if (place.position < extent.end && !query_goes_on(walk->query, err)) {
            return false;
        }
    }
    return result == STORE_READ_END;
}

static bool read_summarised(struct walk *walk, const struct stretch *stretch, size_t lane,
                            struct bench *bench, struct error *err)
{
    struct store_extent first = store_view_extent(walk->query->view, stretch->first_extent);
    const struct summary *summary = store_read_summary(bench->reader, first.first);
    if (summary != NULL) {
        struct selection selection = {.batch = summary->types, .rows = bench->rows};
        selection.count = filter_select(walk->lanes[lane].filter, summary->types, INT64_MIN,
                                        INT64_MAX, bench->rows);
        if (selection.count > 0 &&
            !walk->visitor->visit_summary(walk->visitor->context, lane, summary, &selection,
                                          first.first_ns, err)) {
            return false;
        }
    }
    for (size_t i = 0; i < stretch->summarised; i++) {
        if (!read_extent(walk, stretch->first_extent + i, summary == NULL, lane, bench, err)) {
            return false;
        }
    }
    return true;
}

static bool read_stretch(void *context, size_t task, size_t lane, struct bench *bench,
                         struct error *err)
{
    struct walk *walk = context;
    if (walk->lanes[lane].filter == NULL) {
        walk->lanes[lane].filter = filter_copy(walk->query->filter);
    }
    const struct stretch *stretch = &g_array_index(walk->stretches, struct stretch, task);
    return stretch->summarised > 0
               ? read_summarised(walk, stretch, lane, bench, err)
               : read_extent(walk, stretch->first_extent, true, lane, bench, err);
}

/* How many extents from `index` on a summary answers for. */
static size_t count_summarised(const struct walk *walk, size_t index)
{
    const struct query *query = walk->query;
    size_t count = store_view_summarised(query->view, index);
    int64_t first_ns = INT64_MAX;
    int64_t last_ns = INT64_MIN;
    for (size_t i = index; i < index + count; i++) {
        struct store_extent extent = store_view_extent(query->view, i);
        first_ns = MIN(first_ns, extent.first_ns);
        last_ns = MAX(last_ns, extent.last_ns);
    }
    bool serves = count > 0 && time_range_covers(query->range, first_ns, last_ns) &&
                  walk->visitor->takes_summary(walk->visitor->context, first_ns, last_ns);
    return serves ? count : 0;
}

static int compare_stretches(const void *a, const void *b)
{
    uint64_t left = ((const struct stretch *)a)->order;
    uint64_t right = ((const struct stretch *)b)->order;
    return (left > right) - (left < right);
}

static void list_stretches(struct walk *walk)
{
    const struct visitor *visitor = walk->visitor;
    const struct store_view *view = walk->query->view;
    bool uses_summaries = visitor->takes_summary != NULL && filter_is_of_types(walk->query->filter);
    for (size_t i = 0; i < store_view_count(view);) {
        struct stretch stretch = {0, i, uses_summaries ? count_summarised(walk, i) : 0};
        struct store_extent extent = store_view_extent(view, i);
        if (visitor->order != NULL) {
            stretch.order = visitor->order(visitor->context, &extent);
        }
        if (selection_reaches(extent.last_ns, extent.longest_ns, walk->query->range.from_ns)) {
            g_array_append_val(walk->stretches, stretch);
        }
        i += MAX(stretch.summarised, 1);
    }
    if (visitor->order != NULL) {
        g_array_sort(walk->stretches, compare_stretches);
    }
}

void walk_look_back(struct query *query, struct bench *bench)
{
    store_reader_rest(bench->reader);
    store_view_free(query->view);
    query->view = store_view_new(bench->store, selection_overlap_range(query->range), &query->ends);
}

bool walk_events(struct query *query, struct bench *bench, const struct visitor *visitor,
                 struct error *err)
{
    g_autoptr(GArray) stretches = g_array_new(FALSE, FALSE, sizeof(struct stretch));
    struct visitor own = *visitor;
    if (query->clips && own.follows_clip) {
        own.overlaps = true;
        own.takes_summary = NULL;
        own.parts.columns |= CLIP_COLUMNS;
        walk_look_back(query, bench);
    }
    struct walk walk = {query, &own, stretches, {{.filter = query->filter}}};
    list_stretches(&walk);
    struct crew crew = {query,
                        stretches->len,
                        read_stretch,
                        &walk,
                        .parts = visitor->spreads_lanes ? WORKERS_LANES_MAX : 1,
                        .err = err};
    bool done = run_crew(&crew, bench);
    for (size_t lane = 0; lane < WORKERS_LANES_MAX; lane++) {
        query->lost = batch_add_lost(query->lost, walk.lanes[lane].lost);
        g_free(walk.lanes[lane].clipper);
        if (lane > 0 && walk.lanes[lane].filter != NULL) {
            filter_learn(query->filter, walk.lanes[lane].filter);
            filter_free(walk.lanes[lane].filter);
        }
    }
    return done;
}
