#include "server/timeline/track.h"

#include <math.h>
#include <stdlib.h>

enum {
    OWN_PER_PIXEL = 8,
    OWN_MAX_AT_LEAST = 4096,
    OWN_ROOM_MIN = 4,
    PAGE_BITS = 3,
};

static void *take_zeroed(const struct track_supplies *supplies, size_t bytes)
{
    (void)allowance_take(supplies->allowance, bytes);
    return memset(arena_alloc(supplies->arena, bytes), 0, bytes);
}

struct track *track_new(const struct track_supplies *supplies, enum track_kind kind)
{
    struct track *track = take_zeroed(supplies, sizeof *track);
    bool is_valued = kind == TRACK_COUNTER || kind == TRACK_LOSS;
    track->kind = kind;
    track->supplies = supplies;
    track->pixel_bytes = is_valued ? sizeof(struct valued_item) : sizeof(struct item);
    /* Readings are often far apart, and their pixels are large. */
    track->page_bits = is_valued ? 0 : PAGE_BITS;
    if (!track_kind_nests(kind)) {
        track->own_min_ns = kind == TRACK_WAIT ? supplies->scale->pixel_ns : UINT64_MAX;
    }
    return track;
}

static void resize_own(struct track *track, uint32_t room)
{
    struct allowance *allowance = track->supplies->allowance;
    allowance->bytes -= track->own_room * sizeof *track->own;
    (void)allowance_take(allowance, room * sizeof *track->own);
    track->own = g_renew(struct item, track->own, room);
    track->own_room = room;
}

void track_release(struct track *track)
{
    g_free(track->own);
}

/* Pixels. */

static size_t count_pages(const struct track *track)
{
    return ((track->supplies->scale->width - 1) >> track->page_bits) + 1;
}

static size_t page_bytes(const struct track *track)
{
    return (size_t)track->pixel_bytes << track->page_bits;
}

static char **list_pages(struct track *track)
{
    if (track->pages == NULL) {
        track->pages = take_zeroed(track->supplies, count_pages(track) * sizeof *track->pages);
    }
    return track->pages;
}

struct item *track_add_page(struct track *track, uint32_t pixel)
{
    char **pages = list_pages(track);
    pages[pixel >> track->page_bits] = take_zeroed(track->supplies, page_bytes(track));
    return track_peek(track, pixel);
}

/* The longer first, then the earlier, then by name. */
static int compare_lengths(const struct item *a, const struct item *b)
{
    if (a->dur_ns != b->dur_ns) {
        return ORDER_OF(b->dur_ns, a->dur_ns);
    }
    return a->time_ns != b->time_ns ? ORDER_OF(a->time_ns, b->time_ns)
                                    : caption_compare(a->caption, b->caption);
}

void item_absorb(struct item *pixel, const struct item *item)
{
    uint64_t count = pixel->count + item->count;
    if (pixel->count == 0 || compare_lengths(item, pixel) < 0) {
        caption_unref(pixel->caption);
        *pixel = *item;
    } else {
        caption_unref(item->caption);
    }
    pixel->count = count;
}

static void summarise(struct track *track, const struct item *item)
{
    item_absorb(track_pixel(track, scale_pixel(track->supplies->scale, item->time_ns)), item);
}

/* Counters. */

static void absorb_readings(struct valued_item *pixel, const struct valued_item *more)
{
    if (pixel->item.count == 0 || more->item.time_ns > pixel->item.time_ns) {
        pixel->item.time_ns = more->item.time_ns;
    }
    pixel->item.count += more->item.count;
    if (!more->has_figures) {
        return;
    }
    bool is_first = !pixel->has_figures;
    pixel->has_figures = true;
    pixel->least = is_first ? more->least : MIN(pixel->least, more->least);
    pixel->greatest = is_first ? more->greatest : MAX(pixel->greatest, more->greatest);
    /* Of two at one time the greater counts, since their order of arrival must not. */
    if (is_first || more->last_ns > pixel->last_ns ||
        (more->last_ns == pixel->last_ns && more->last > pixel->last)) {
        pixel->last_ns = more->last_ns;
        pixel->last = more->last;
    }
}

void track_add_reading(struct track *track, uint32_t pixel, int64_t time_ns, long double value)
{
    struct valued_item reading = {
        .item = {.time_ns = time_ns, .count = 1},
        .has_figures = isfinite(value),
        .last_ns = time_ns,
        .least = value,
        .greatest = value,
        .last = value,
    };
    absorb_readings((struct valued_item *)track_pixel(track, pixel), &reading);
}

/* Own items. */

static bool may_be_own(const struct track *track, const struct item *item)
{
    return (uint64_t)item->dur_ns >= track->own_min_ns || item->caption->is_unfinished;
}

/* A track of spans keeps them all, until it has more than there are pixels. */
static bool is_sparse(const struct track *track)
{
    return track->own_min_ns == 0;
}

static void make_dense(struct track *track)
{
    track->own_min_ns = track->supplies->scale->pixel_ns;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < track->own_count; i++) {
        if (may_be_own(track, &track->own[i])) {
            track->own[kept++] = track->own[i];
        } else {
            summarise(track, &track->own[i]);
        }
    }
    track->own_count = kept;
    resize_own(track, kept);
}

static uint32_t own_max(const struct track *track)
{
    return MAX(OWN_PER_PIXEL * track->supplies->scale->width, OWN_MAX_AT_LEAST);
}

static int compare_claims(const void *left, const void *right)
{
    const struct item *a = left;
    const struct item *b = right;
    int order = ORDER_OF(b->caption->is_unfinished, a->caption->is_unfinished);
    return order != 0 ? order : compare_lengths(a, b);
}

void track_trim(struct track *track)
{
    uint32_t most = own_max(track);
    if (track->own_count <= most) {
        return;
    }
    qsort(track->own, track->own_count, sizeof *track->own, compare_claims);
    while (track->own_count > most) {
        summarise(track, &track->own[--track->own_count]);
    }
    const struct item *weakest = &track->own[most - 1];
    track->own_min_ns = weakest->caption->is_unfinished ? UINT64_MAX : (uint64_t)weakest->dur_ns;
}

void track_add(struct track *track, const struct item *item)
{
    if (is_sparse(track) && track->own_count == track->supplies->scale->width) {
        make_dense(track);
    }
    /* With slack, so that one sort serves many events. */
    uint32_t room_max = own_max(track) * 3 / 2;
    if (track->own_count == room_max) {
        track_trim(track);
    }
    if (!may_be_own(track, item)) {
        summarise(track, item);
        return;
    }
    if (track->own_count == track->own_room) {
        resize_own(track, CLAMP(2 * track->own_room, OWN_ROOM_MIN, room_max));
    }
    track->own[track->own_count++] = *item;
}

/* Merging. */

static void merge_pixel(enum track_kind kind, struct item *pixel, const struct item *other)
{
    if (other->count == 0) {
        return;
    }
    if (kind == TRACK_COUNTER) {
        absorb_readings((struct valued_item *)pixel, (const struct valued_item *)other);
        return;
    }
    item_absorb(pixel, other);
    if (kind == TRACK_LOSS) {
        struct valued_item *losses = (struct valued_item *)pixel;
        losses->lost = batch_add_lost(losses->lost, ((const struct valued_item *)other)->lost);
    }
}

static void merge_page(struct track *track, const struct track *other, uint32_t page)
{
    char **pages = list_pages(track);
    if (pages[page] == NULL) {
        pages[page] = other->pages[page];
        return;
    }
    for (size_t at = 0; at < page_bytes(track); at += track->pixel_bytes) {
        merge_pixel(track->kind, (struct item *)(pages[page] + at),
                    (struct item *)(other->pages[page] + at));
    }
}

void track_merge(struct track *track, struct track *other)
{
    for (uint32_t page = 0; other->pages != NULL && page < count_pages(other); page++) {
        if (other->pages[page] != NULL) {
            merge_page(track, other, page);
        }
    }
    if (is_sparse(track) && !is_sparse(other)) {
        make_dense(track);
    }
    for (uint32_t i = 0; i < other->own_count; i++) {
        track_add(track, &other->own[i]);
    }
    other->own_count = 0;
    resize_own(other, 0);
}
