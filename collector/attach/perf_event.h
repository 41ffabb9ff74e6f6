/* The kernel's perf events, as attach uses them, and the records that they write. */
#ifndef COLLECTOR_ATTACH_PERF_EVENT_H
#define COLLECTOR_ATTACH_PERF_EVENT_H

#include "collector/attach/walk.h"

#include <linux/perf_event.h>

enum {
    PERF_EVERY_PROCESS = -1
};

struct perf_sampling {
    int64_t interval_ns;
    uint32_t stack_bytes;
    bool has_kernel; /* Also while a thread is in the kernel, with the stack that led there. */
};

/* Each returns a descriptor, or -1 with errno set. */

/* Samples a thread, and the threads that it starts, while on one CPU; or all that runs there. */
int perf_event_sample(const struct perf_sampling *sampling, pid_t tid, int cpu);
/* An event that takes no samples, for a ring to belong to or to learn whether we may have one. */
int perf_event_idle(pid_t tid, int cpu, bool has_kernel, uint32_t wake_bytes);
/* Writes a record whenever the calling thread is named while on that CPU. */
int perf_event_watch_name(int cpu);

enum perf_news {
    PERF_NEWS_NONE,
    PERF_NEWS_SAMPLE,
    PERF_NEWS_MAPPING,
    PERF_NEWS_NAME,
    PERF_NEWS_EXEC,
    PERF_NEWS_START,
    PERF_NEWS_END,
    PERF_NEWS_LOSS,
};

/* It points into the record. */
struct perf_record {
    enum perf_news news;
    pid_t pid; /* 0 outside our pid namespace. */
    pid_t tid;
    int64_t time_ns; /* On the steady clock. */
    uint64_t event_id;
    union {
        struct {
            bool is_of_program; /* Not of a kernel thread. */
            bool has_registers; /* Nor of a 32-bit program. */
            struct walk_start start;
        };
        struct mapping mapping;
        const char *name;
        struct {
            pid_t parent_pid;
            pid_t parent_tid;
        };
        uint64_t lost;
    };
};

void perf_record_read(struct perf_record *record, const struct perf_event_header *header);
int64_t perf_record_time_ns(const struct perf_event_header *header);

#endif
