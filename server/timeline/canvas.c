#include "server/timeline/canvas.h"

#include "server/query/numbering.h"
#include "server/timeline/lookup.h"

#include <math.h>

enum {
    RECENT_CAPTIONS = 512,
    ROOM_CHECK_ROWS = 256,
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

    /* Of types of the dictionary at hand, each in the place that its index gives. */
    struct recent_caption {
        uint64_t type;
        struct caption *caption;
    } recent[RECENT_CAPTIONS];
};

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
    return canvas;
}

void canvas_free(struct canvas *canvas)
{
    if (canvas == NULL) {
        return;
    }
    g_ptr_array_unref(canvas->tracks);
    numbering_release(&canvas->keys);
    g_ptr_array_unref(canvas->of_keys);
    g_free(canvas->mains);
    captions_release(&canvas->captions);
    arena_free(canvas->supplies.arena);
    lookup_release(&canvas->lookup);
    query_refund(canvas->allowance.query, &canvas->allowance.charged_bytes);
    g_free(canvas);
}

uint64_t canvas_events(const struct canvas *canvas)
{
    return canvas->events;
}

GPtrArray *canvas_tracks(const struct canvas *canvas)
{
    return canvas->tracks;
}

/* Tracks and captions. */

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

/* Returns a reference. */
static struct caption *find_caption(struct canvas *canvas, uint64_t type)
{
    struct recent_caption *recent = &canvas->recent[type % RECENT_CAPTIONS];
    if (G_UNLIKELY(recent->caption == NULL || recent->type != type)) {
        const struct batch *batch = canvas->lookup.batch;
        struct text name = batch_string(batch, batch->dictionary->types[type]->name);
        caption_unref(recent->caption);
        recent->type = type;
        recent->caption =
            captions_get(&canvas->captions, name, canvas->lookup.styles[type].is_unfinished);
    }
    recent->caption->references++;
    return recent->caption;
}

static void forget_captions(struct canvas *canvas)
{
    for (size_t i = 0; i < RECENT_CAPTIONS; i++) {
        caption_unref(g_steal_pointer(&canvas->recent[i].caption));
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

static struct item make_item(struct canvas *canvas, const struct track *track, struct stroke stroke)
{
    struct caption *caption =
        track_kind_has_names(track->kind) ? find_caption(canvas, stroke.type) : NULL;
    return (struct item){stroke.time_ns, stroke.dur_ns, caption, 1};
}

/* Most events only count, and their names are never looked at. */
static inline struct item *draw_in_pixel(struct canvas *canvas, struct track *track,
                                         struct stroke stroke)
{
    struct item *pixel = track_pixel(track, stroke.pixel);
    if (G_LIKELY(item_outlasts(pixel, stroke.time_ns, stroke.dur_ns))) {
        pixel->count++;
    } else {
        item_absorb(pixel, make_item(canvas, track, stroke));
    }
    return pixel;
}

static inline void draw_in_track(struct canvas *canvas, struct track *track, struct stroke stroke,
                                 bool is_unfinished)
{
    if ((uint64_t)stroke.dur_ns >= track->own_min_ns || is_unfinished) {
        track_add(track, make_item(canvas, track, stroke));
    } else {
        (void)draw_in_pixel(canvas, track, stroke);
    }
}

static long double read_value(const struct batch *batch, struct stroke stroke)
{
    struct value value = {.bits = batch->columns[BATCH_VALUE][stroke.row]};
    switch ((enum value_type)batch->dictionary->types[stroke.type]->value) {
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
                       struct stroke stroke)
{
    const struct batch *batch = canvas->lookup.batch;
    const struct style *style = &canvas->lookup.styles[stroke.type];
    struct track *track = find_track(canvas, slot, kind, style->title);
    if (track->kind == TRACK_COUNTER) {
        add_unit(canvas, track, style->unit);
        track_add_reading(track, stroke.pixel, stroke.time_ns, read_value(batch, stroke));
    } else if (track->kind == TRACK_LOSS) {
        struct valued_item *pixel = (struct valued_item *)draw_in_pixel(canvas, track, stroke);
        pixel->lost = batch_add_lost(pixel->lost, batch_row_lost(batch, stroke.row));
    } else {
        draw_in_track(canvas, track, stroke, false);
    }
}

static void draw_rows(struct canvas *canvas, const uint32_t *rows, size_t count)
{
    const struct scale scale = *canvas->supplies.scale;
    const uint64_t *const *columns = canvas->lookup.batch->columns;
    size_t limit = canvas->lookup.legend->limit;
    bool is_by_thread = canvas->lookup.legend->level == LANE_THREAD;
    uint32_t pixel = 0;
    uint64_t pixel_offset_ns = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t row = rows[i];
        uint64_t type = columns[BATCH_TYPE][row];
        const struct style *style = lookup_style(&canvas->lookup, type);
        uint32_t slot = lookup_slot(&canvas->lookup, columns[BATCH_THREAD][row], style);
        if (slot >= limit) {
            continue;
        }
        int64_t time_ns = (int64_t)columns[BATCH_TIME][row];
        uint64_t offset_ns = scale_offset(&scale, time_ns);
        /* Neighbours are mostly in one pixel, and a division is slow. */
        if (offset_ns < pixel_offset_ns || offset_ns - pixel_offset_ns >= scale.pixel_ns) {
            pixel = scale_pixel(&scale, time_ns);
            pixel_offset_ns = pixel * scale.pixel_ns;
        }
        int64_t dur_ns = style->has_dur ? (int64_t)columns[BATCH_DUR][row] : 0;
        struct stroke stroke = {time_ns, dur_ns, type, row, pixel};
        if (!is_by_thread) {
            (void)draw_in_pixel(canvas, find_main(canvas, slot, TRACK_ACTIVITY), stroke);
            if (G_UNLIKELY(style->is_unfinished || style->kind == TRACK_LOSS)) {
                draw_aside(canvas, slot, style->is_unfinished ? TRACK_UNFINISHED : TRACK_LOSS,
                           stroke);
            }
        } else if (style->kind == TRACK_SPAN) {
            draw_in_track(canvas, find_main(canvas, slot, TRACK_SPAN), stroke,
                          style->is_unfinished);
        } else {
            draw_aside(canvas, slot, style->kind, stroke);
        }
    }
}

bool canvas_draw(struct canvas *canvas, const struct selection *selection, struct error *err)
{
    if (lookup_begin(&canvas->lookup, selection->batch)) {
        forget_captions(canvas);
    }
    canvas->events += selection->count;
    for (size_t done = 0; done < selection->count; done += ROOM_CHECK_ROWS) {
        draw_rows(canvas, selection->rows + done, MIN(selection->count - done, ROOM_CHECK_ROWS));
        if (!allowance_check(&canvas->allowance, err)) {
            return false;
        }
    }
    return legend_check(canvas->lookup.legend, err);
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
