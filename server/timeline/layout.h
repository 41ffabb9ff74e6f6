/* Puts the items of a track in order, and spans in rows. */
#ifndef SERVER_TIMELINE_LAYOUT_H
#define SERVER_TIMELINE_LAYOUT_H

#include "server/timeline/track.h"

struct placed_item {
    const struct item *item; /* The track's. */
    uint32_t depth;
};

/* Once for a track, after its last event. Sets `list` to its struct placed_item, by start. */
void layout_track(struct track *track, GArray *list);

#endif
