/* The counters of the profiler `process`, read from a process's directory in /proc. */
#ifndef COLLECTOR_PROFILERS_USAGE_H
#define COLLECTOR_PROFILERS_USAGE_H

#include "collector/profilers/run_queue.h"
#include "collector/profilers/throttling.h"
#include "proto/event.h"

enum usage_counter {
    USAGE_RESIDENT, /* A level. The others only grow. */
    USAGE_USER,
    USAGE_SYSTEM,
    USAGE_RUN_QUEUE,
    USAGE_THROTTLED,
    USAGE_COUNTERS,
};

struct usage {
    bool has[USAGE_COUNTERS];
    uint64_t values[USAGE_COUNTERS];
};

/* What is kept between one process's readings. Starts zeroed. */
struct usage_reader {
    struct run_queue run_queue;
    struct throttling throttling;
};

/* Reads what it can into `usage`, and appends to `trouble` why the rest is missing. */
void usage_read(struct usage_reader *reader, int process_fd, struct usage *usage, GString *trouble);
void usage_reader_clear(struct usage_reader *reader);

/* What a reading would have said as the process started. */
struct usage usage_at_start(void);

/* The counter's event for the time between two readings, if they have one. */
bool usage_event(const struct usage *before, const struct usage *after, enum usage_counter counter,
                 struct event *event);

#endif
