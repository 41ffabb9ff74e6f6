/* How far samples can be trusted: what the processes that a filter concerns say of their profilers,
 * and what they lost. A process is concerned unless the filter rules out its host, service, pid or
 * labels. One thread at a time. */
#ifndef SERVER_PROFILE_REPORTS_H
#define SERVER_PROFILE_REPORTS_H

#include "common/filter/filter.h"
#include "server/store/store.h"

enum {
    REPORTS_PROCESSES_MAX = 50000, /* Further ones draw a warning. */
    REPORTS_LISTED_MAX = 1000,
};

/* The events that reports_add() must be shown; for reports_own_lost(), also all losses after the
 * window. The caller frees the filter. */
struct filter *reports_sources(void);
struct time_range reports_window(struct time_range range);

struct reports;

/* Borrows the filter, which has been through the range already, after filter_study_samples(). */
struct reports *reports_new(const struct filter *filter, struct time_range range);
/* Accepts NULL. */
void reports_free(struct reports *reports);

/* The rows are decoded whole, and may come in any order. */
void reports_add(struct reports *reports, struct batch *batch, const uint32_t *rows, size_t count);
size_t reports_bytes(const struct reports *reports);

/* Of the `lost` events of the range, and those of later losses that began before its end, the ones
 * that may have been the concerned processes'. */
uint64_t reports_own_lost(const struct reports *reports, uint64_t lost);

bool reports_are_empty(const struct reports *reports);
/* Appends the member `profilers`, the worst first, and `more_profilers` if some are left out. */
void reports_append_json(const struct reports *reports, GString *out);

enum reports_scope {
    REPORTS_TROUBLED,
    REPORTS_ALL,
};

/* Appends sentences for g_free(), one for all processes that say the same. A NULL `profiler` is
 * every one. */
void reports_describe(const struct reports *reports, const char *profiler, enum reports_scope scope,
                      GPtrArray *sentences);

/* Tells processes apart: by their id, or, as an imported one has none, by all else. */
uint64_t reports_process_key(const struct event_process *process);

#endif
