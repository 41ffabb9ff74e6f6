/* What reports.c gathers and reports_text.c tells. */
#ifndef SERVER_PROFILE_REPORTS_TABLE_H
#define SERVER_PROFILE_REPORTS_TABLE_H

#include "server/profile/reports.h"

enum state {
    STATE_ON,
    STATE_DEGRADED,
    STATE_UNSUPPORTED,
    STATES,
};

static const char *const state_names[STATES] = {"on", "degraded", "unsupported"};

enum figure {
    FIGURE_INTERVAL,
    FIGURE_SAMPLES,
    FIGURE_FAILED_WALKS,
    FIGURE_THINNED,
    FIGURES,
};

static const char *const figure_names[FIGURES] = {"interval", "samples", "failed_walks", "thinned"};

/* Both have their strings in the reports' `text`. */

struct process {
    const char *host;
    const char *service;
    bool has_pid;
    int64_t pid;
    bool is_outside; /* It ended before the range, or began after it. */
    GArray *reports;
};

struct report {
    const struct process *process;
    const char *profiler;
    enum state state;
    const char *reason;
    int64_t time_ns;
    struct value figures[FIGURES];
};

struct reports {
    const struct filter *filter;
    struct time_range range;
    GHashTable *processes;
    struct intern strings;
    struct arena *text;
    bool is_full;
    uint64_t own_lost;
    uint64_t foreign_lost;
    uint64_t own_lost_later; /* In losses that are dated after the range, but reach into it. */
};

#endif
