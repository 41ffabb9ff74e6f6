/* The sampler's signal, which the agent shares with the program.
 *
 * It is SIGURG, since that is ignored by default: one that is pending at an exec, or that meets a
 * handler reset behind our back, kills nobody. Threads often block all signals, so the signal stays
 * open, and a thread that has blocked it is only told so.
 *
 * A program that turns out to use SIGURG itself, as Go and PostgreSQL do, could lose one that is
 * sent while ours is pending. So the sampler then moves to SIGWINCH, which is as harmless, and is
 * sent to processes and not to threads. For either, the program's action is kept aside and gets the
 * signals that are not ours. */
#ifndef CLIENTS_AGENT_SIGNALS_H
#define CLIENTS_AGENT_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct sampler {
    /* Runs with GUARD_SIGNALS blocked. Returns whether the signal was the sampler's. */
    bool (*handle)(const siginfo_t *info, const ucontext_t *context);
    /* Has the calling thread use signals_current(), if it does not yet. Under the guard. */
    void (*follow)(void);
};

bool signals_start(const struct sampler *sampler);
/* Gives the signals back to the program. */
void signals_stop(void);

int signals_current(void);

/* The signals that the calling thread has only been told are blocked, a bit for each. */
uint64_t signals_seeming_blocked(void);
/* Opens the signal for a new thread, given that mask of its creator. Not under the guard. */
void signals_open_thread(uint64_t inherited);

struct signals_wait {
    sigset_t mask;
    uint64_t seeming_blocked;
};

/* Around a call such as ppoll(). Returns the mask for it, under which no sample can end it. */
const sigset_t *signals_begin_wait(const sigset_t *mask, struct signals_wait *wait);
void signals_end_wait(const struct signals_wait *wait);

/* Whether the program's action for that signal has to go through the agent's sigaction(). */
bool signals_keeps_action_of(int number);

#endif
