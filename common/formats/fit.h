/* Cuts another program's event down to BATCH_EVENT_BYTES_MAX: first its longest texts, then the
 * ends of its lists. */
#ifndef COMMON_FORMATS_FIT_H
#define COMMON_FORMATS_FIT_H

#include "common/base/arena.h"
#include "proto/batch_builder.h"

#define FIT_ATTR "tailrace.truncated"

enum {
    /* An event of up to so many bytes needs no look. One that is not UTF-8 is stored as three. */
    FIT_SAFE_BYTES = BATCH_EVENT_BYTES_MAX / 3
};

/* Returns whether it was cut. It then has FIT_ATTR, and its lists lie in the arena, which has no
 * limit and is reset. */
bool fit_event(struct event *event, struct arena *arena);

#endif
