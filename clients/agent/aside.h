/* Runs a function that needs a descriptor, at a moment that the program has not chosen. Another
 * thread might be counting on the lowest free number just then, or dup2() over it. So the function
 * runs in a hidden child, which shares the memory but has an empty table of descriptors. */
#ifndef CLIENTS_AGENT_ASIDE_H
#define CLIENTS_AGENT_ASIDE_H

#include <sched.h>
#include <stdbool.h>

/* With no exit signal, the program's wait() and its SIGCHLD handler never see the child. */
#define ASIDE_CLONE_FLAGS (CLONE_VM | CLONE_VFORK | CLONE_FILES)

/* Returns once the child has ended, and says whether `work` ran to its end. That has the caller's
 * thread-local variables, but ids of its own. Under the guard, with room for SANDBOX_ASIDE. */
bool aside_run(void (*work)(void *), void *argument);

#endif
