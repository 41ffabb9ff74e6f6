/* Puts sampling events on the threads of one process. Those that they start inherit them. */
#ifndef COLLECTOR_ATTACH_THREADS_H
#define COLLECTOR_ATTACH_THREADS_H

#include "collector/attach/rings.h"

/* Appends at most `events_max` descriptors to `events`: the threads that have run most come first,
 * and `*left_out` counts those for which there was no room. */
bool threads_sample(struct rings *rings, pid_t pid, int64_t interval_ns, GArray *events,
                    size_t events_max, unsigned *left_out, struct error *err);

#endif
