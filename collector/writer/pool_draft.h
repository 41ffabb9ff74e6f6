/* One record of a pool, while it is put together. */
#ifndef COLLECTOR_WRITER_POOL_DRAFT_H
#define COLLECTOR_WRITER_POOL_DRAFT_H

#include "proto/event.h"
#include "proto/pool.h"

struct draft {
    union {
        struct pool_record record;
        char bytes[POOL_RECORD_BYTES_MAX];
    };
};

/* The time is on the steady clock. */
void draft_start(struct draft *draft, enum pool_type type, uint32_t site, int64_t time_ns);
/* The caller knows that it fits. */
void draft_field(struct draft *draft, enum pool_tag tag, const void *value, size_t bytes);
void draft_text(struct draft *draft, enum pool_tag tag, const char *text);

/* Starts it as any event but a loss, without its place, and leaves room for a stack of so many
 * frames, up to POOL_FRAMES_MAX. What does not fit is cut, and flagged. */
void draft_event(struct draft *draft, const struct event *event, size_t frame_count);

#endif
