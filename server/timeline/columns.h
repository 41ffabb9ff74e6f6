/* Writes the items of a track as JSON columns, and lists the names that they refer to. */
#ifndef SERVER_TIMELINE_COLUMNS_H
#define SERVER_TIMELINE_COLUMNS_H

#include "server/timeline/layout.h"

/* In the order of first use. Starts zeroed, but for the arena. */
struct name_list {
    struct intern names;
    struct arena *arena;
};

/* Appends each after a comma. `items` is from layout_track(). */
void columns_append(GString *out, const struct track *track, const GArray *items,
                    struct name_list *list);

#endif
