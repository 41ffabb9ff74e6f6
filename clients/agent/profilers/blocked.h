/* The `blocked` profiler. No signal can sample a sleeping thread without waking it, so each thread
 * keeps a checkpoint of its wall and CPU clocks, and a gap between them is time off the CPU.
 *
 * Calls that may wait (waits.c) check before and after, which gives the wait its exact stack. A
 * wait anywhere else, such as in a page fault or inside the C library, is noticed at the next such
 * call or CPU sample, and gets that one's stack. */
#ifndef CLIENTS_AGENT_PROFILERS_BLOCKED_H
#define CLIENTS_AGENT_PROFILERS_BLOCKED_H

#include "clients/agent/agent.h"
#include "clients/agent/guard.h"

static inline bool blocked_is_watching(void)
{
    return agent_runs(POOL_PROFILER_BLOCKED) && !guard_is_held;
}

/* Around a call to `function`. Both keep errno, and the second may never come. */
uint64_t blocked_enter(void);
void blocked_leave(uint64_t entered_ticks, const void *function);

/* Under the guard. `cpu_ns` is the thread's CPU clock, and `context` as in struct origin. */
void blocked_notice(const ucontext_t *context, int64_t cpu_ns);

/* Starts the calling thread's checkpoint afresh. Under the guard. */
void blocked_begin_thread(void);

#endif
