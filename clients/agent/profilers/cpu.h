/* The `cpu` profiler. Each thread has two sources of signals, and neither can interrupt a sleep:
 *
 * - A perf event, every interval, but only if the thread is in user mode just then.
 * - A timer on the thread's CPU clock, which the kernel looks at only on its tick, and whose signal
 *   arrives as the thread leaves the kernel.
 *
 * The thread's CPU clock says how much time is owed a sample. A perf event's sample pays for one
 * interval. What is left was spent in the kernel, and the timer's sample pays for it where a system
 * call or a page fault ends. Where perf events are denied, the timer pays for all.
 *
 * While `cpu` is off a thread stands by: it keeps only the timer, slowly, to look at the wish. */
#ifndef CLIENTS_AGENT_PROFILERS_CPU_H
#define CLIENTS_AGENT_PROFILERS_CPU_H

#include "clients/agent/profilers/perf_event.h"
#include "proto/pool_profile.h"

/* Not async-signal-safe. */
bool cpu_start(enum pool_profiler profiler);

/* How a thread is sampled. */
struct cpu_event {
    struct perf_event perf; /* Its interval is 0 on standby. */
    uint32_t start;         /* agent_start_of() at the time. */
};

/* Needs a descriptor for a moment. So a thread's creator calls it, in step with the program's other
 * uses of descriptors, and not the new thread. Under the guard. */
struct cpu_event cpu_open_event(pid_t tid);

/* Whether the calling thread is not yet sampled as the process now is. */
bool cpu_is_behind(void);

/* These are about the calling thread, under the guard. A forked child begins again. With no `event`
 * it opens its own, and with one that is all zeros it stands by. */
void cpu_begin_thread(const struct cpu_event *event);
void cpu_catch_up(void);
void cpu_end_thread(void);
/* Takes a sample for the time that is still owed. `leaf` is as in struct origin. */
void cpu_settle(const void *leaf);

#endif
