/* Turns profilers on and off as the wish changes. Nobody tells the agent of a change, so threads
 * look for one: in the functions that the agent defines, and at each signal of the sampler, which
 * come on standby too. The first to see it switches the process, and each then moves its own
 * sampler. A thread that sleeps costs nothing, and catches up as it wakes. */
#ifndef CLIENTS_AGENT_SWITCHES_H
#define CLIENTS_AGENT_SWITCHES_H

#include "clients/agent/agent.h"
#include "clients/agent/wishes.h"

/* The stamp that the calling thread has caught up with. */
extern __thread uint64_t switches_seen __attribute__((visibility("hidden")));

bool switches_start(void);
/* Turns on what is wanted at the start. `own` is the program's own profilers as a wish, and `able`
 * has a bit for each that can run here. Under the guard. */
void switches_begin(uint64_t own, uint32_t able);
/* In a forked child, under the guard. */
void switches_restart_in_child(void);

/* Brings the process and the calling thread up to date. It may read the clock, so it is for slow
 * paths, and comes before each sample. It keeps errno, and does nothing under the guard. */
void switches_look(void);

/* The state is part of it, since a wish may have gone and come back while a thread slept. */
static inline uint64_t switches_stamp(void)
{
    return wishes_stamp() + atomic_load(&agent.state);
}

/* switches_look() for fast paths. It does not notice that a wish has run out. */
static inline void switches_glance(void)
{
    if (__builtin_expect(switches_stamp() != switches_seen, 0)) {
        switches_look();
    }
}

/* Brings only the process up to date. For the sampler's handler, under the guard. */
void switches_follow_in_handler(void);

/* Gives a forked child its pool now, since it has shown that it is no short one. */
void switches_keep_child(void);

#endif
