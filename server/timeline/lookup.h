/* What one worker has learnt of the dictionary at hand, so that it asks the legend about each
 * thread and type once. Only entries that matching events use are looked up. */
#ifndef SERVER_TIMELINE_LOOKUP_H
#define SERVER_TIMELINE_LOOKUP_H

#include "server/timeline/legend.h"

#define LOOKUP_UNKNOWN UINT32_MAX

/* How the events of a type are drawn. */
struct style {
    uint32_t title; /* Numbers of the legend's texts; 0 unless lanes are threads. */
    uint32_t unit;
    uint8_t kind; /* Of its track in a thread's lane. */
    bool is_known;
    bool has_dur;
    bool is_unfinished;
};

/* Starts zeroed, but for the legend. */
struct lookup {
    struct legend *legend;
    const struct batch *batch;
    uint64_t dictionary_id;
    struct style *styles;
    uint32_t *slots; /* Two for each thread, the second for its counters. */
};

void lookup_release(struct lookup *lookup);
/* Before each batch. Returns whether its dictionary is another than the last one's. */
bool lookup_begin(struct lookup *lookup, const struct batch *batch);
void lookup_learn_style(struct lookup *lookup, uint64_t type);

static inline const struct style *lookup_style(struct lookup *lookup, uint64_t type)
{
    if (G_UNLIKELY(!lookup->styles[type].is_known)) {
        lookup_learn_style(lookup, type);
    }
    return &lookup->styles[type];
}

/* As legend_find_lane(). */
static inline uint32_t lookup_slot(struct lookup *lookup, uint64_t thread,
                                   const struct style *style)
{
    bool is_counter = style->kind == TRACK_COUNTER;
    uint32_t *slot = &lookup->slots[2 * thread + is_counter];
    if (G_UNLIKELY(*slot == LOOKUP_UNKNOWN)) {
        *slot = legend_find_lane(lookup->legend, lookup->batch, thread, is_counter);
    }
    return *slot;
}

#endif
