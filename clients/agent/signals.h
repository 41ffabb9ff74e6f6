/* The sampler's signal, which the agent shares with the program.
 *
 * It is SIGURG, since that is ignored by default: one that is pending at an exec, or that meets a
 * handler reset behind our back, kills nobody. The program's own action for it is kept aside, and
 * gets the signals that are not ours. Threads often block all signals, so the signal stays open,
 * and a thread that has blocked it is only told so. */
#ifndef CLIENTS_AGENT_SIGNALS_H
#define CLIENTS_AGENT_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

#define SAMPLER_SIGNAL SIGURG

/* Runs with GUARD_SIGNALS blocked. Returns whether the signal was the agent's. */
typedef bool signals_handler(const siginfo_t *info, const ucontext_t *context);

bool signals_start(signals_handler *handler);
/* Gives the signal back to the program. */
void signals_stop(void);

/* Whether the calling thread has been told that the signal is blocked. */
bool signals_is_blocked(void);
/* Unblocks it for the calling thread, which is told otherwise if it was blocked or `is_blocked`. */
void signals_open_thread(bool is_blocked);

/* The mask for a call such as ppoll(), so that a pending sample cannot end it. It may be `room`. */
const sigset_t *signals_mask_for_wait(const sigset_t *mask, sigset_t *room);

#endif
