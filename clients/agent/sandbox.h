/* A seccomp filter may kill a process for a system call that only the agent makes. So the agent
 * rehearses its calls in a child if it starts under a filter, reads each filter that the program
 * installs later, and gives up whatever would be punished. */
#ifndef CLIENTS_AGENT_SANDBOX_H
#define CLIENTS_AGENT_SANDBOX_H

#include <stdbool.h>
#include <sys/syscall.h>

/* What is safe to try; it may still fail. Each includes those before it. */
enum sandbox_room {
    SANDBOX_NOTHING,
    SANDBOX_POOL,
    SANDBOX_SAMPLING,
    SANDBOX_PERF,
    SANDBOX_ASIDE,
};

#define SANDBOX_REASON "a seccomp filter forbids the agent's system calls"

/* By the user, or by an agent that saw a filter under which not even a rehearsal is safe. */
bool sandbox_is_told_to_stay_off(void);

/* Under the guard. */
void sandbox_start(void);

enum sandbox_room sandbox_room(void);

void sandbox_inspect_call(long number, long first, long second, long third);

/* Call it before passing a system call on. */
static inline void sandbox_notice_call(long number, long first, long second, long third)
{
    if (number == SYS_seccomp || number == SYS_prctl) {
        sandbox_inspect_call(number, first, second, third);
    }
}

#endif
