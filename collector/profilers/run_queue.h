/* How long a process's threads have waited for a CPU. The kernel keeps that for each thread, and
 * forgets it when the thread ends. */
#ifndef COLLECTOR_PROFILERS_RUN_QUEUE_H
#define COLLECTOR_PROFILERS_RUN_QUEUE_H

#include "common/base/error.h"

#include <glib.h>
#include <stdint.h>

enum {
    RUN_QUEUE_THREADS_MAX = 4096
};

/* Starts zeroed. */
struct run_queue {
    GArray *threads; /* As last read, in order of tid. */
    uint64_t total_ns;
};

/* Brings `total_ns` up to date. A thread that has ended counts as far as it was last read. Fails
 * for a process with more than RUN_QUEUE_THREADS_MAX threads. */
bool run_queue_read(struct run_queue *queue, int process_fd, struct error *err);
void run_queue_clear(struct run_queue *queue);

#endif
