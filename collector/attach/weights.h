/* Makes samples' weights add up to the CPU time. A sample stands for one interval, but there are
 * none in the kernel without privilege, in a thread's last interval, or while the kernel throttles
 * them. So the time that the clocks have counted and no sample has is given to the next samples. */
#ifndef COLLECTOR_ATTACH_WEIGHTS_H
#define COLLECTOR_ATTACH_WEIGHTS_H

#include <stdint.h>

/* Of a thread or a process. */
struct account {
    int64_t cpu_ns;     /* Its clock; -1 once it has ended. */
    int64_t charged_ns; /* How much of that samples stand for, or came before them. */
    int64_t weight_ns;  /* Of its last samples; 0 before the first. */
};

/* The weight of each of a thread's `count` new samples. Charges both accounts, whose clocks have
 * just been read. `process_count` is the number of the process's samples that are still to be
 * weighed, with these. */
int64_t weights_share(struct account *thread, struct account *process, int64_t count,
                      int64_t process_count, int64_t interval_ns);

/* The same for samples of whole CPUs, which favour no thread, but fall on a process by chance. Its
 * account starts with its first ones. */
int64_t weights_share_evenly(struct account *process, int64_t count, int64_t interval_ns);

/* The time that is left over and is too much to ignore, which it charges; or 0. It was spent by
 * threads that had no sample at all. */
int64_t weights_take_rest(struct account *process, int64_t interval_ns);

#endif
