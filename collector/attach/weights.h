/* Makes samples' weights add up to the CPU time. A sample stands for one interval, but there are
 * none in the kernel without privilege, in a thread's last interval, or while the kernel throttles
 * them. That time was spent elsewhere than the next sample's stack, so it is kept apart. */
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
 * weighed, with these. It is never much more than the interval. */
int64_t weights_share(struct account *thread, struct account *process, int64_t count,
                      int64_t process_count, int64_t interval_ns);

/* Before weights_share_evenly(): time that is too much for `count` samples to have missed by
 * chance, as when a ring was full, which it charges; or 0. */
int64_t weights_take_gap(struct account *process, int64_t count, int64_t interval_ns);

/* Like weights_share(), for samples of whole CPUs, which favour no thread, but fall on a process by
 * chance. Its account starts with its first ones. */
int64_t weights_share_evenly(struct account *process, int64_t count, int64_t interval_ns);

/* After weights_share(): the thread's time that no sample saw and is too much to ignore, which it
 * charges; or 0. `process_count` is now without the thread's samples. */
int64_t weights_take_unseen(struct account *thread, struct account *process, int64_t process_count,
                            int64_t interval_ns);

/* The time that is left over and is too much to ignore, which it charges; or 0. It was spent by
 * threads that had no sample at all. */
int64_t weights_take_rest(struct account *process, int64_t interval_ns);

#endif
