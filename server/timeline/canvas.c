#include "server/timeline/canvas.h"

#include "server/query/numbering.h"
#include "server/timeline/lookup.h"

#include <math.h>

enum {
    RUN_ROWS = 256
};

/* The pixel of a lane's main track that was last drawn in. Most events fall into that, and are too
 * short to stand for it, so that they only count. */
struct shortcut {
    uint64_t first_ns; /* It takes those that start within `length_ns` of this, */
    uint64_t length_ns;
    uint64_t below_ns; /* and are shorter than this. */
    uint64_t *count;
};

struct canvas {
    struct lookup lookup;
    struct allowance allowance;
    struct track_supplies supplies;
    struct captions captions;
    uint64_t events;

    GPtrArray *tracks;
    struct numbering keys; /* Each legend_key() that was met, */
    GPtrArray *of_keys;    /* and its track. Many may share one of the kind TRACK_OTHER. */
    struct track **mains;  /* For each slot, its spans or its activity: these need no hashing. */

    /* By lookup_usual(). So the first takes nothing; the last takes all that are left out. */
    struct shortcut *shortcuts;
    uint64_t spare; /* A count that nobody reads. */
};

static const struct text async_key = {"async", sizeof "async" - 1};

struct batch_parts canvas_parts(enum lane_level level)
{
    return (struct batch_parts){
        .columns = BATCH_PART(BATCH_TIME) | BATCH_PART(BATCH_TYPE) | BATCH_PART(BATCH_THREAD) |
                   BATCH_PART(BATCH_DUR) | BATCH_PART(BATCH_VALUE),
        .keys = &async_key,
        .key_count = level == LANE_THREAD,
    };
}

struct canvas *canvas_new(struct query *query, struct legend *legend, const struct scale *scale)
{
    struct canvas *canvas = g_new0(struct canvas, 1);
    canvas->lookup.legend = legend;
    canvas->allowance.query = query;
    canvas->supplies = (struct track_supplies){scale, arena_new(SIZE_MAX), &canvas->allowance};
    captions_init(&canvas->captions, &canvas->allowance);
    canvas->tracks = g_ptr_array_new_with_free_func((GDestroyNotify)track_release);
    canvas->of_keys = g_ptr_array_new();
    canvas->mains = g_new0(struct track *, legend->limit);
    canvas->shortcuts = g_new0(struct shortcut, legend->limit + 2);
    canvas->shortcuts[legend->limit + 1] =
        (struct shortcut){0, UINT64_MAX, UINT64_MAX, &canvas->spare};
    return canvas;
}

void canvas_free(struct canvas *canvas)
{
    g_ptr_array_unref(canvas->tracks);
    numbering_release(&canvas->keys);
    g_ptr_array_unref(canvas->of_keys);
    g_free(canvas->mains);
    g_free(canvas->shortcuts);
    captions_release(&canvas->captions);
    arena_free(canvas->supplies.arena);
    lookup_release(&canvas->lookup);
    g_free(canvas);
}

void canvas_discard(struct canvas *canvas)
{
    query_refund(canvas->allowance.query, &canvas->allowance.charged_bytes);
    canvas_free(canvas);
}

uint64_t canvas_events(const struct canvas *canvas)
{
    return canvas->events;
}

GPtrArray *canvas_tracks(const struct canvas *canvas)
{
    return canvas->tracks;
}

/* Tracks. */

static struct track *find_track(struct canvas *canvas, uint32_t slot, enum track_kind kind,
                                uint32_t title)
{
    uint64_t key = legend_key(slot, kind, title);
    uint32_t number = numbering_get(&canvas->keys, key);
    if (G_LIKELY(number < canvas->of_keys->len)) {
        return canvas->of_keys->pdata[number];
    }
    (void)allowance_take(&canvas->allowance, NUMBERING_KEY_BYTES + 2 * sizeof(struct track *));
    g_ptr_array_add(canvas->of_keys, NULL);
    struct track *track = NULL;
    if (track_kind_has_title(kind) && !legend_admit_title(canvas->lookup.legend, key)) {
        track = find_track(canvas, slot, TRACK_OTHER, 0);
    } else {
        track = track_new(&canvas->supplies, kind);
        track->slot = slot;
        track->title = title;
        g_ptr_array_add(canvas->tracks, track);
    }
    canvas->of_keys->pdata[number] = track;
    return track;
}

static inline struct track *find_main(struct canvas *canvas, uint32_t slot, enum track_kind kind)
{
    if (G_UNLIKELY(canvas->mains[slot] == NULL)) {
        canvas->mains[slot] = find_track(canvas, slot, kind, 0);
    }
    return canvas->mains[slot];
}

static void add_unit(struct canvas *canvas, struct track *track, uint32_t unit)
{
    if (unit != 0 && unit != track->unit) {
        track->unit = legend_choose_text(canvas->lookup.legend, track->unit, unit);
    }
}

/* Events. */

/* An event on its way to a track. */
struct stroke {
    int64_t time_ns;
    int64_t dur_ns;
    uint64_t type;
    uint32_t row;
    uint32_t pixel;
};

static struct item make_item(struct canvas *canvas, const struct track *track,
                             const struct stroke *stroke)
{
    struct caption *caption = NULL;
    if (track_kind_has_names(track->kind)) {
        caption = captions_get(&canvas->captions, canvas->lookup.batch, stroke->type,
                               canvas->lookup.styles[stroke->type].is_unfinished);
    }
    return (struct item){stroke->time_ns, stroke->dur_ns, caption, 1};
}

/* Most events only count, and their names are never looked at. */
static inline struct item *draw_in_pixel(struct canvas *canvas, struct track *track,
                                         const struct stroke *stroke)
{
    struct item *pixel = track_pixel(track, stroke->pixel);
    if (G_LIKELY(item_outlasts(pixel, stroke->time_ns, stroke->dur_ns))) {
        pixel->count++;
    } else {
        struct item item = make_item(canvas, track, stroke);
        item_absorb(pixel, &item);
    }
    return pixel;
}

/* Returns its pixel, or NULL if it may be an item of its own. */
static inline struct item *draw_in_track(struct canvas *canvas, struct track *track,
                                         const struct stroke *stroke, bool is_unfinished)
{
    if ((uint64_t)stroke->dur_ns < track->own_min_ns && !is_unfinished) {
        return draw_in_pixel(canvas, track, stroke);
    }
    struct item item = make_item(canvas, track, stroke);
    track_add(track, &item);
    return NULL;
}

static long double read_value(const struct batch *batch, const struct stroke *stroke)
{
    struct value value = {.bits = batch->columns[BATCH_VALUE][stroke->row]};
    switch ((enum value_type)batch->dictionary->types[stroke->type]->value) {
    case VALUE_INT:
        return value.integer;
    case VALUE_DOUBLE:
        return value.real;
    default:
        return NAN;
    }
}

/* For any track but the main one. */
static void draw_aside(struct canvas *canvas, uint32_t slot, enum track_kind kind,
                       const struct stroke *stroke)
{
    const struct batch *batch = canvas->lookup.batch;
    const struct style *style = &canvas->lookup.styles[stroke->type];
    struct track *track = find_track(canvas, slot, kind, style->title);
    if (track->kind == TRACK_COUNTER) {
        add_unit(canvas, track, style->unit);
        track_add_reading(track, stroke->pixel, stroke->time_ns, read_value(batch, stroke));
    } else if (track->kind == TRACK_LOSS) {
        struct valued_item *pixel = (struct valued_item *)draw_in_pixel(canvas, track, stroke);
        pixel->lost = batch_add_lost(pixel->lost, batch_row_lost(batch, stroke->row));
    } else {
        (void)draw_in_track(canvas, track, stroke, kind == TRACK_ASYNC && style->is_unfinished);
    }
}

static void draw_in_main(struct canvas *canvas, uint32_t slot, enum track_kind kind,
                         const struct stroke *stroke, bool is_unfinished)
{
    struct item *pixel =
        draw_in_track(canvas, find_main(canvas, slot, kind), stroke, is_unfinished);
    if (pixel == NULL) {
        return;
    }
    const struct scale *scale = canvas->supplies.scale;
    uint64_t first_ns = (uint64_t)scale->from_ns + stroke->pixel * scale->pixel_ns;
    /* So that times do not wrap around into the last pixel. */
    uint64_t length_ns = MIN(scale->pixel_ns, INT64_MAX - first_ns);
    struct shortcut *shortcut = &canvas->shortcuts[slot + 1];
    *shortcut = (struct shortcut){first_ns, length_ns, (uint64_t)pixel->dur_ns, &pixel->count};
    /* Nothing is shorter than a mark, but of equals the earliest counts. */
    uint64_t passed_ns = (uint64_t)pixel->time_ns - first_ns;
    if (pixel->dur_ns == 0 && passed_ns < length_ns) {
        *shortcut = (struct shortcut){first_ns + passed_ns + 1, length_ns - passed_ns - 1, 1,
                                      &pixel->count};
    }
}

G_GNUC_NO_INLINE static void draw_row(struct canvas *canvas, uint32_t row, bool is_async)
{
    const uint64_t *const *columns = canvas->lookup.batch->columns;
    const struct legend *legend = canvas->lookup.legend;
    struct stroke stroke = {.type = columns[BATCH_TYPE][row], .row = row};
    const struct style *style = lookup_style(&canvas->lookup, stroke.type);
    uint32_t slot = lookup_slot(&canvas->lookup, columns[BATCH_THREAD][row], style);
    if (slot >= legend->limit) {
        return;
    }
    stroke.time_ns = (int64_t)columns[BATCH_TIME][row];
    stroke.dur_ns = (int64_t)columns[BATCH_DUR][row] & style->dur_mask;
    stroke.pixel = scale_pixel(canvas->supplies.scale, stroke.time_ns);
    if (legend->level != LANE_THREAD) {
        draw_in_main(canvas, slot, TRACK_ACTIVITY, &stroke, false);
        if (style->usual_mask == 0) {
            draw_aside(canvas, slot, style->is_unfinished ? TRACK_UNFINISHED : TRACK_LOSS, &stroke);
        }
    } else if (style->kind == TRACK_SPAN && is_async) {
        draw_aside(canvas, slot, TRACK_ASYNC, &stroke);
    } else if (style->kind == TRACK_SPAN) {
        draw_in_main(canvas, slot, TRACK_SPAN, &stroke, style->is_unfinished);
    } else {
        draw_aside(canvas, slot, style->kind, &stroke);
    }
}

/* Finds the counts of a run before it adds to any, so that no load waits for a store. */
static void draw_run(struct canvas *canvas, const uint32_t *rows, size_t count)
{
    const struct lookup lookup = canvas->lookup;
    const uint64_t *types = lookup.batch->columns[BATCH_TYPE];
    const uint64_t *threads = lookup.batch->columns[BATCH_THREAD];
    const uint64_t *times = lookup.batch->columns[BATCH_TIME];
    const uint64_t *durs = lookup.batch->columns[BATCH_DUR];
    const struct shortcut *shortcuts = canvas->shortcuts;
    uint32_t last = lookup.legend->limit + 1;
    uint64_t *counts[RUN_ROWS];
    for (size_t i = 0; i < count; i++) {
        uint32_t row = rows[i];
        const struct style *style = &lookup.styles[types[row]];
        uint32_t index = lookup_usual(lookup.slots, threads[row], style);
        const struct shortcut *shortcut = &shortcuts[MIN(index, last)];
        counts[i] = shortcut->count;
        if (G_UNLIKELY(times[row] - shortcut->first_ns >= shortcut->length_ns ||
                       (durs[row] & (uint64_t)style->dur_mask) >= shortcut->below_ns)) {
            draw_row(canvas, row, false);
            counts[i] = &canvas->spare;
        }
    }
    for (size_t i = 0; i < count; i++) {
        (*counts[i])++;
    }
}

/* Draws those of the rows for which `attr` is true, and returns how many others it has left. */
static size_t draw_async(struct canvas *canvas, const struct batch_attr *attr, uint32_t *rows,
                         size_t count)
{
    size_t left = 0;
    uint32_t cell = 0;
    for (size_t i = 0; i < count; i++) {
        while (cell < attr->count && attr->rows[cell] < rows[i]) {
            cell++;
        }
        if (cell < attr->count && attr->rows[cell] == rows[i] && attr->values[cell] != 0) {
            draw_row(canvas, rows[i], true);
        } else {
            rows[left++] = rows[i];
        }
    }
    return left;
}

bool canvas_draw(struct canvas *canvas, const struct selection *selection, struct error *err)
{
    if (lookup_begin(&canvas->lookup, selection->batch)) {
        captions_forget_types(&canvas->captions);
    }
    canvas->events += selection->count;
    const struct batch *batch = selection->batch;
    size_t count = selection->count;
    for (size_t i = 0; canvas->lookup.legend->level == LANE_THREAD && i < batch->attr_count; i++) {
        const struct batch_attr *attr = &batch->attrs[i];
        if (attr->type == VALUE_BOOL && text_equal(batch_string(batch, attr->key), async_key)) {
            count = draw_async(canvas, attr, selection->rows, count);
        }
    }
    for (size_t done = 0; done < count; done += RUN_ROWS) {
        draw_run(canvas, selection->rows + done, MIN(count - done, RUN_ROWS));
        if (!allowance_check(&canvas->allowance, err)) {
            return false;
        }
    }
    return allowance_check(&canvas->allowance, err) && legend_check(canvas->lookup.legend, err);
}

bool canvas_merge(struct canvas *canvas, struct canvas *other, struct error *err)
{
    canvas->events += other->events;
    for (guint i = 0; i < other->tracks->len; i++) {
        struct track *part = other->tracks->pdata[i];
        struct track *whole = find_track(canvas, part->slot, part->kind, part->title);
        add_unit(canvas, whole, part->unit);
        track_merge(whole, part);
        if (!allowance_check(&canvas->allowance, err) ||
            !query_goes_on(canvas->allowance.query, err)) {
            return false;
        }
    }
    return true;
}
