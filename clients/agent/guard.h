/* The agent's own work runs under a guard. It holds signals back, so that no handler of the program
 * can fork or jump out of half-written state. It keeps errno. And while it lasts, the functions
 * that the agent defines only pass their calls on. */
#ifndef CLIENTS_AGENT_GUARD_H
#define CLIENTS_AGENT_GUARD_H

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

/* All but the faults, which the kernel would make fatal. As the kernel has it: a bit for each. */
#define GUARD_SIGNALS                                                                              \
    (~(UINT64_C(1) << (SIGSEGV - 1) | UINT64_C(1) << (SIGBUS - 1) | UINT64_C(1) << (SIGSYS - 1) |  \
       UINT64_C(1) << (SIGTRAP - 1)))

struct guard {
    uint64_t mask;
    int saved_errno;
    bool has_blocked;
};

extern __thread bool guard_is_held __attribute__((visibility("hidden")));

/* Fails if the thread has it already. */
bool guard_enter(struct guard *guard);
/* For a handler that was installed with GUARD_SIGNALS as its mask. */
bool guard_enter_in_handler(struct guard *guard);
void guard_leave(const struct guard *guard);

/* rt_sigprocmask itself, which the C library would keep from its own two signals. */
long guard_set_mask(int how, const void *mask, void *old_mask);

#endif
