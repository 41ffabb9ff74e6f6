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

/* A child that outlived an exec would be the new program's zombie. So this waits for those of all
 * threads, for a second or two at most, and aside_run() then fails until aside_resume(). Under the
 * guard, and not in a child of vfork. */
void aside_pause(void);
void aside_resume(void);

/* After a fork, which leaves the other threads behind. */
void aside_restart_in_child(void);

#endif
