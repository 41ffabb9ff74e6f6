/* A seccomp filter may kill a process for a system call that only the agent makes. So the agent
 * tries perf_event_open in a child if it starts under a filter, and reads each filter that the
 * program installs later, and gives up whatever that would punish. */
#ifndef CLIENTS_AGENT_SANDBOX_H
#define CLIENTS_AGENT_SANDBOX_H

#include <stdbool.h>
#include <sys/syscall.h>

/* Under the guard. */
void sandbox_start(void);

/* Whether it is safe to ask. The answer may still be an error. */
bool sandbox_allows_perf(void);

void sandbox_inspect_call(long number, long first, long second, long third);

/* Call it before passing a system call on. */
static inline void sandbox_notice_call(long number, long first, long second, long third)
{
    if (number == SYS_seccomp || number == SYS_prctl) {
        sandbox_inspect_call(number, first, second, third);
    }
}

#endif
