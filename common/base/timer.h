/* Deadlines for loops that wait on descriptors. */
#ifndef COMMON_BASE_TIMER_H
#define COMMON_BASE_TIMER_H

#include <stdint.h>

#define TIMER_NEVER INT64_MAX

/* Makes a timerfd unreadable until `due_ns` on the steady clock, which may have passed. */
void timer_set(int timer_fd, int64_t due_ns);

#endif
