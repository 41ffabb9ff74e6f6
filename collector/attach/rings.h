/* The kernel's buffers: one for each CPU, however many threads and processes are sampled. A full
 * one drops records and says how many. One thread at a time. */
#ifndef COLLECTOR_ATTACH_RINGS_H
#define COLLECTOR_ATTACH_RINGS_H

#include "collector/attach/perf_event.h"
#include "common/base/error.h"

struct rings;

/* Makes them as large as the limit on locked memory allows. The calling thread must outlive them.
 */
struct rings *rings_open(struct error *err);
/* Accepts NULL. */
void rings_close(struct rings *rings);

unsigned rings_count(const struct rings *rings);

/* Starts to sample a thread, or PERF_EVERY_PROCESS, and appends a descriptor for each ring to
 * `events`. Closing them stops it. A failure appends none, and sets errno. */
bool rings_sample(struct rings *rings, pid_t tid, int64_t interval_ns, GArray *events);
/* Only for events of PERF_EVERY_PROCESS: the copies that threads inherit would not follow. */
void rings_set_interval(const GArray *events, int64_t interval_ns);
/* For the array of descriptors, which closes them. */
GArray *rings_new_events(void);

/* Returns early if a ring is filling, or on a signal. */
void rings_wait(struct rings *rings, int64_t wait_ns);

struct ring_entry {
    int64_t time_ns;
    unsigned ring;
    const struct perf_event_header *header;
};

/* All that they hold, oldest first, as struct ring_entry. It lasts until rings_release(). */
const GArray *rings_take(struct rings *rings);
void rings_release(struct rings *rings);

#endif
