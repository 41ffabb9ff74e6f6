/* Cuts events to a range, for the parameter `clip`. */
#ifndef SERVER_QUERY_CLIP_H
#define SERVER_QUERY_CLIP_H

#include "server/query/selection.h"

#define CLIP_COLUMNS                                                                               \
    (BATCH_PART(BATCH_TIME) | BATCH_PART(BATCH_TYPE) | BATCH_PART(BATCH_DUR) |                     \
     BATCH_PART(BATCH_VALUE))

/* One thread at a time. For g_free(). */
struct clipper *clipper_new(void);

/* Points the selection at a copy of its batch, good until the next call, in which each event's
 * `time` and `dur` lie within the range. A sample's value shrinks as its `dur` does. */
void clipper_cut(struct clipper *clipper, struct selection *selection, struct time_range range);

#endif
