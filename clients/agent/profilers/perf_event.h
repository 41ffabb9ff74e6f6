/* The perf events of the `cpu` profiler. A mapped page keeps each alive without a descriptor. All
 * of this is for use under the guard. */
#ifndef CLIENTS_AGENT_PROFILERS_PERF_EVENT_H
#define CLIENTS_AGENT_PROFILERS_PERF_EVENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct perf_event {
    pid_t tid;
    int signal;
    int64_t interval_ns;
    _Atomic(void *) *place; /* Where its page is noted. NULL if it is not open, */
    const char *refusal;    /* and then why, if that was tried. */
};

bool perf_event_start(void);

/* Opens it, given its first three members. That takes a descriptor for a moment, so call it only in
 * step with the program's own uses of descriptors. */
void perf_event_open(struct perf_event *event);
/* The same at any moment. It costs more, and is refused in more places. */
void perf_event_open_aside(struct perf_event *event);
/* Accepts one that is not open. */
void perf_event_close(struct perf_event *event);

/* Ends the events of all threads, also of those that sleep. Each is still to be closed. */
void perf_event_end_all(void);

/* By that call, which may come late, when `cpu` is on again. This needs no guard. */
static inline bool perf_event_has_ended(const struct perf_event *event)
{
    return event->place != NULL && *event->place == NULL;
}

#endif
