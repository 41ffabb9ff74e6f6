/* What one worker has learnt of the dictionary at hand, so that it asks the legend about each
 * thread and type once. Only entries that matching events use are looked up. */
#ifndef SERVER_TIMELINE_LOOKUP_H
#define SERVER_TIMELINE_LOOKUP_H

#include "server/timeline/legend.h"

/* How the events of a type are drawn. */
struct style {
    uint32_t title; /* Numbers of the legend's texts; 0 unless lanes are threads. */
    uint32_t unit;
    uint8_t kind; /* Of its track in a thread's lane. */
    bool is_known;
    bool is_unfinished;
    bool is_counter;
    /* All ones or 0, so that the loop over all events needs no branches. */
    int16_t dur_mask;
    int16_t usual_mask; /* They go to their lane's spans or activity, and nowhere else. */
};

/* Starts zeroed, but for the legend. */
struct lookup {
    struct legend *legend;
    const struct batch *batch;
    uint64_t dictionary_id;
    struct style *styles;
    struct process_note *processes;
    uint32_t *slots; /* Plus one, or 0 if unknown. Each thread has two, the second for counters. */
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
    uint32_t *slot = &lookup->slots[2 * thread + style->is_counter];
    if (G_UNLIKELY(*slot == 0)) {
        *slot = 1 + legend_find_lane(lookup->legend, lookup->batch, thread, style->is_counter,
                                     lookup->processes);
    }
    return *slot - 1;
}

/* The slot plus one, if the event is a usual one and its type and thread are known. Else 0. */
static inline uint32_t lookup_usual(const uint32_t *slots, uint64_t thread,
                                    const struct style *style)
{
    return slots[2 * thread + style->is_counter] & (uint32_t)style->usual_mask;
}

#endif
