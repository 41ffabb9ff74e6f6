/* The `cpu` profiler. Each thread has two sources of signals, and neither can interrupt a sleep:
 *
 * - A perf event, every interval, but only if the thread is in user mode just then.
 * - A timer on the thread's CPU clock, which the kernel looks at only on its tick, and whose signal
 *   arrives as the thread leaves the kernel.
 *
 * The thread's CPU clock says how much time is owed a sample. A perf event's sample pays for one
 * interval. What is left was spent in the kernel, and the timer's sample pays for it where a system
 * call ends. Where perf events are denied, the timer pays for all. */
#ifndef CLIENTS_AGENT_PROFILERS_CPU_H
#define CLIENTS_AGENT_PROFILERS_CPU_H

#include "proto/pool_profile.h"

/* Not async-signal-safe. */
bool cpu_start(enum pool_profiler profiler);

/* These are about the calling thread, under the guard. A forked child begins again. */
void cpu_begin_thread(void);
void cpu_end_thread(void);
/* Takes a sample for the time that is still owed. `leaf` is as in struct origin. */
void cpu_settle(const void *leaf);

#endif
