/* The events of one track: some as items of their own, the rest summed up pixel by pixel. What it
 * comes to hold does not depend on the order of adding and merging. */
#ifndef SERVER_TIMELINE_TRACK_H
#define SERVER_TIMELINE_TRACK_H

#include "server/timeline/captions.h"
#include "server/timeline/scale.h"

/* In the order of the answer. */
enum track_kind {
    TRACK_SPAN,
    TRACK_WAIT,
    TRACK_MARK,
    TRACK_SAMPLE,
    TRACK_ASYNC,
    TRACK_COUNTER,
    TRACK_OTHER,
    TRACK_ACTIVITY,
    TRACK_UNFINISHED,
    TRACK_LOSS,
    TRACK_KINDS,
};

static inline bool track_kind_nests(enum track_kind kind)
{
    return kind == TRACK_SPAN || kind == TRACK_ASYNC;
}

static inline bool track_kind_has_title(enum track_kind kind)
{
    return kind == TRACK_WAIT || kind == TRACK_SAMPLE || kind == TRACK_COUNTER;
}

static inline bool track_kind_has_names(enum track_kind kind)
{
    return track_kind_nests(kind) || kind == TRACK_WAIT || kind == TRACK_MARK ||
           kind == TRACK_UNFINISHED || kind == TRACK_LOSS;
}

/* One event, or the one that stands for several. */
struct item {
    int64_t time_ns;
    int64_t dur_ns;
    struct caption *caption; /* A reference; NULL in a track without names. */
    uint64_t count;          /* 0 in an empty pixel. */
};

/* A pixel of a counter or of losses. A long double holds any integer and any double exactly. */
struct valued_item {
    struct item item;
    uint64_t lost;
    bool has_figures;
    int64_t last_ns; /* Of the last finite reading. */
    long double least;
    long double greatest;
    long double last;
};

/* What one worker's tracks share. */
struct track_supplies {
    const struct scale *scale;
    struct arena *arena;
    struct allowance *allowance;
};

struct track {
    uint64_t own_min_ns; /* Shorter events go to their pixels, but for unfinished spans. */
    char **pages;        /* The list and each page are NULL until used. */
    uint16_t page_bits;  /* A page has 2 to this power pixels. */
    uint16_t pixel_bytes;
    enum track_kind kind;

    struct item *own;
    uint32_t own_count;
    uint32_t own_room;

    uint32_t slot;  /* Of its lane. */
    uint32_t title; /* Numbers of the legend's texts. */
    uint32_t unit;
    const struct track_supplies *supplies;
};

/* It lives in the arena. Growth is charged to the allowance, which the caller checks. */
struct track *track_new(const struct track_supplies *supplies, enum track_kind kind);
void track_release(struct track *track);

/* NULL if nothing was ever put near it. */
static inline struct item *track_peek(const struct track *track, uint32_t pixel)
{
    char *page = track->pages == NULL ? NULL : track->pages[pixel >> track->page_bits];
    size_t place = pixel & ((1U << track->page_bits) - 1);
    return page == NULL ? NULL : (struct item *)(page + place * track->pixel_bytes);
}

struct item *track_add_page(struct track *track, uint32_t pixel);

static inline struct item *track_pixel(struct track *track, uint32_t pixel)
{
    struct item *item = track_peek(track, pixel);
    return G_LIKELY(item != NULL) ? item : track_add_page(track, pixel);
}

/* Whether such an event is sure not to replace the one that stands for the pixel. */
static inline bool item_outlasts(const struct item *item, int64_t time_ns, int64_t dur_ns)
{
    return dur_ns < item->dur_ns ||
           (dur_ns == item->dur_ns && time_ns > item->time_ns && item->count > 0);
}

/* These take over the reference of `item`. */
void item_absorb(struct item *pixel, const struct item *item);
void track_add(struct track *track, const struct item *item);

/* A value that is not finite only counts. */
void track_add_reading(struct track *track, uint32_t pixel, int64_t time_ns, long double value);

/* Takes over what `other` holds, whose supplies must last. */
void track_merge(struct track *track, struct track *other);
/* After the last event: leaves no more own items than a track may have. */
void track_trim(struct track *track);

#endif
