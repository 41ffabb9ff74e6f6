/* Numbers a timeline's lanes and texts for all workers, and knows which lanes and titles are drawn.
 * At first that is all of them. If they prove too many, a census settles it.
 *
 * In this folder a lane is always the timeline's; the lanes of a walk are called workers. */
#ifndef SERVER_TIMELINE_LEGEND_H
#define SERVER_TIMELINE_LEGEND_H

#include "server/timeline/track.h"

#include <pthread.h>

enum {
    LEGEND_TITLES_MAX = 32, /* Of one kind in one lane. */
    LEGEND_LEFT_OUT = INT32_MAX,
};

enum lane_level {
    LANE_THREAD,
    LANE_PROCESS,
    LANE_HOST,
    LANE_LEVELS,
};

/* Texts are numbers, with 0 for none. It is hashed, so it has no padding. */
struct lane_place {
    int64_t pid;
    int64_t tid;
    uint32_t host;
    uint32_t service;
    uint32_t thread;
    uint16_t has_pid;
    uint16_t has_tid;
};

struct lane {
    struct lane_place place;
    uint32_t parts[LANE_HOST]; /* How many lanes of each lower level it has. */
    uint32_t slot;             /* Its number among those that are drawn, or LEGEND_LEFT_OUT. */
    uint8_t titles[TRACK_COUNTER + 1];
};

/* What a worker remembers of a process of one dictionary, for its further threads. Starts zeroed.
 */
struct process_note {
    struct lane_place place;
    uint32_t lane; /* Unless lanes are threads. */
    bool is_known;
};

struct legend {
    enum lane_level level;
    size_t limit;
    bool is_settled;

    pthread_mutex_t lock; /* For the rest, during a walk. */
    bool is_crowded;
    GArray *lanes;
    struct intern titled; /* The legend_key() of each track with a title that is drawn. */
    struct intern texts;
    struct intern places[LANE_LEVELS];
    struct arena *arena;
    struct allowance allowance;
};

void legend_init(struct legend *legend, struct query *query, enum lane_level level, size_t limit);
void legend_release(struct legend *legend);

static inline uint64_t legend_key(uint32_t slot, enum track_kind kind, uint32_t title)
{
    return (uint64_t)slot << 36 | (uint64_t)kind << 32 | title;
}

static inline uint32_t legend_key_slot(uint64_t key)
{
    return (uint32_t)(key >> 36);
}

static inline enum track_kind legend_key_kind(uint64_t key)
{
    return (enum track_kind)(key >> 32 & 0xf);
}

/* For any worker. */

/* The slot of the lane for the events of a dictionary's thread. Until the legend is settled, that
 * is the lane's index, also past the limit. */
uint32_t legend_find_lane(struct legend *legend, const struct batch *batch, uint64_t thread,
                          bool is_counter, struct process_note *notes);
uint32_t legend_find_text(struct legend *legend, struct text text);
/* The first by bytes, but not none if there is a choice. */
uint32_t legend_choose_text(struct legend *legend, uint32_t a, uint32_t b);
/* Whether the title has a track of its own. */
bool legend_admit_title(struct legend *legend, uint64_t key);
/* Fails if it has run out of memory. */
bool legend_check(struct legend *legend, struct error *err);
/* Whether drawing must wait for a census. */
bool legend_needs_census(struct legend *legend);

/* Between walks. */

static inline struct lane *legend_lane(const struct legend *legend, uint32_t index)
{
    return &g_array_index(legend->lanes, struct lane, index);
}

static inline struct text legend_text(const struct legend *legend, uint32_t number)
{
    return legend->texts.entries[number];
}

/* Leaves out every lane and title, for a census to give slots and tracks to some. */
void legend_settle(struct legend *legend);
void legend_keep_title(struct legend *legend, uint64_t key);

int legend_compare_texts(const struct legend *legend, uint32_t a, uint32_t b);
/* The order of the answer. */
int legend_compare_lanes(const struct legend *legend, uint32_t a, uint32_t b);

#endif
