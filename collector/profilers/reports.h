/* How each of a process's profilers is doing: a checked copy of what its pool says, and the forms
 * in which that is passed on. */
#ifndef COLLECTOR_PROFILERS_REPORTS_H
#define COLLECTOR_PROFILERS_REPORTS_H

#include "proto/event.h"
#include "proto/link.pb-c.h"
#include "proto/message.h"
#include "proto/pool_profile.h"

struct report {
    enum pool_profiler_state state;
    char reason[G_SIZEOF_MEMBER(struct pool_profiler_report, reason)]; /* UTF-8; may be empty. */
    int64_t interval_ns;                                               /* 0 if it has none. */
    int64_t samples;
    int64_t failed_walks;
    int64_t thinned;
};

struct reports {
    struct report of[POOL_PROFILERS];
};

/* The reason may be any bytes, and is cut to fit. */
void report_set_state(struct report *report, enum pool_profiler_state state, struct text reason);

void reports_read(const struct pool_profile *profile, struct reports *reports);
/* Of states and reasons only. */
bool reports_are_alike(const struct reports *a, const struct reports *b);

/* Of struct event_attr: those of the mark `profilers`. They borrow the reasons. */
GArray *reports_to_attrs(const struct reports *reports);

/* Those that were asked for, as messages that live in the arena, which must have no limit. */
Tailrace__Profiler **reports_to_messages(const struct reports *reports, struct arena *arena,
                                         size_t *count);

#endif
