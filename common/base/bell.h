/* Lets a thread sleep until it has something to do, or is to stop. Any thread. */
#ifndef COMMON_BASE_BELL_H
#define COMMON_BASE_BELL_H

#include "common/base/clock.h"

#include <glib.h>
#include <stdbool.h>

struct bell {
    GMutex lock;
    GCond rung;
    bool has_rung;
    bool is_stopped;
};

void bell_init(struct bell *bell);
void bell_clear(struct bell *bell);

/* Ends one wait, now or when it begins. */
void bell_ring(struct bell *bell);
/* Ends all, for good. */
void bell_stop(struct bell *bell);
bool bell_is_running(struct bell *bell);
/* Until a time by the steady clock. Returns false once it is stopped. */
bool bell_wait(struct bell *bell, int64_t deadline_ns);

/* An idle server's threads all wake on the second, and so leave the cores asleep in between. */
static inline int64_t next_second_ns(void)
{
    return (clock_steady_ns() / NS_PER_SECOND + 1) * NS_PER_SECOND;
}

#endif
