/* A span that finds no row joins the summary of its pixel, which may then stand for that span and
 * so move the others. Items never affect those that start earlier, so only that pixel is redone. */
#include "server/timeline/layout.h"

#include <stdlib.h>

enum {
    ROWS_MAX = 64
};

struct rows {
    uint32_t used;
    __int128 ends_ns[ROWS_MAX];
};

static void copy_rows(struct rows *to, const struct rows *from)
{
    to->used = from->used;
    memcpy(to->ends_ns, from->ends_ns, from->used * sizeof *from->ends_ns);
}

/* Returns ROWS_MAX if it has none, unless it `must_fit`. */
static uint32_t take_row(struct rows *rows, const struct item *item, bool must_fit)
{
    __int128 end_ns = (__int128)item->time_ns + item->dur_ns;
    uint32_t depth = rows->used;
    /* Upwards, as far as the lowest item that contains it. */
    for (uint32_t row = rows->used; row-- > 0;) {
        if (rows->ends_ns[row] <= item->time_ns) {
            depth = row;
        } else if (rows->ends_ns[row] >= end_ns) {
            break;
        }
    }
    if (depth < ROWS_MAX) {
        rows->used = MAX(rows->used, depth + 1);
        rows->ends_ns[depth] = end_ns;
    } else if (must_fit) {
        depth--;
        rows->ends_ns[depth] = MAX(rows->ends_ns[depth], end_ns);
    }
    return depth;
}

/* The earlier first, then the longer, then by name. */
static int compare_starts(const void *left, const void *right)
{
    const struct item *a = left;
    const struct item *b = right;
    if (a->time_ns != b->time_ns) {
        return ORDER_OF(a->time_ns, b->time_ns);
    }
    return a->dur_ns != b->dur_ns ? ORDER_OF(b->dur_ns, a->dur_ns)
                                  : caption_compare(a->caption, b->caption);
}

struct layout {
    struct track *track;
    struct rows rows;
    struct placed_item *list;
    size_t count;
};

static bool place(struct layout *layout, const struct item *item, bool must_fit)
{
    bool has_rows = track_kind_nests(layout->track->kind);
    uint32_t depth = has_rows ? take_row(&layout->rows, item, must_fit) : 0;
    if (depth < ROWS_MAX) {
        layout->list[layout->count++] = (struct placed_item){item, depth};
    }
    return depth < ROWS_MAX;
}

/* Places a pixel's own items and its summary. Returns how many of the former had a row; it moves
 * those to the front, and the others into the summary. */
static size_t try_pixel(struct layout *layout, uint32_t pixel, struct item *own, size_t count)
{
    const struct item *summary = track_peek(layout->track, pixel);
    bool is_due = summary != NULL && summary->count > 0;
    struct item unplaced = {0};
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_due && compare_starts(summary, &own[i]) < 0) {
            is_due = !place(layout, summary, true);
        }
        own[kept] = own[i];
        if (place(layout, &own[kept], false)) {
            kept++;
        } else {
            item_absorb(&unplaced, &own[kept]);
        }
    }
    if (is_due) {
        (void)place(layout, summary, true);
    }
    if (unplaced.count > 0) {
        item_absorb(track_pixel(layout->track, pixel), &unplaced);
    }
    return kept;
}

static void place_pixel(struct layout *layout, uint32_t pixel, struct item *own, size_t count)
{
    struct rows before;
    copy_rows(&before, &layout->rows);
    size_t first = layout->count;
    for (size_t kept; (kept = try_pixel(layout, pixel, own, count)) < count; count = kept) {
        copy_rows(&layout->rows, &before);
        layout->count = first;
    }
}

void layout_track(struct track *track, GArray *list)
{
    const struct scale *scale = track->supplies->scale;
    track_trim(track);
    if (track->own_count > 0) {
        qsort(track->own, track->own_count, sizeof *track->own, compare_starts);
    }
    g_array_set_size(list, track->own_count + scale->width);
    struct layout layout = {.track = track, .list = (struct placed_item *)list->data};
    size_t next = 0;
    for (uint32_t pixel = 0; pixel < scale->width; pixel++) {
        size_t first = next;
        while (next < track->own_count && scale_pixel(scale, track->own[next].time_ns) == pixel) {
            next++;
        }
        const struct item *summary = track_peek(track, pixel);
        if (next > first) {
            place_pixel(&layout, pixel, &track->own[first], next - first);
        } else if (summary != NULL && summary->count > 0) {
            (void)place(&layout, summary, true);
        }
    }
    g_array_set_size(list, layout.count);
}
