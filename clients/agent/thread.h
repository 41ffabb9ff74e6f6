/* A thread's life under the agent. pthread_create() and thrd_create() are defined here, so that a
 * thread is sampled from its first instruction. */
#ifndef CLIENTS_AGENT_THREAD_H
#define CLIENTS_AGENT_THREAD_H

#include <stdbool.h>
#include <stdint.h>

struct stack_range {
    uintptr_t low;
    uintptr_t high;
};

bool thread_start_all(void);

/* For the thread that loads the agent, and for the one in a forked child. Under the guard. */
void thread_begin_first(void);
void thread_restart_in_child(void);

/* Takes up a thread that the C library started by itself, and does nothing for any other. Not
 * async-signal-safe. */
void thread_adopt(void);

/* Records what the calling thread's profilers still owe. `leaf` is as in struct origin. */
void thread_settle(const void *leaf);

/* Where the calling thread's stack is, if the stack pointer is in it. Empty if it is not known. */
struct stack_range thread_stack(void);

uint64_t thread_random(void);

#endif
