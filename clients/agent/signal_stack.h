/* Each thread takes the sampler's signal on a stack of the agent's, since its own may be small, or
 * a coroutine's, or nearly full. A program's own signal stack replaces it, if that is large enough.
 */
#ifndef CLIENTS_AGENT_SIGNAL_STACK_H
#define CLIENTS_AGENT_SIGNAL_STACK_H

#include <stddef.h>

/* NULL on failure. */
void *signal_stack_new(void);
/* Accepts NULL. */
void signal_stack_free(void *stack);

/* Its last `bytes`, which may hold something else until it is in use. */
void *signal_stack_top(void *stack, size_t bytes);

/* Gives it to the calling thread, until that calls the other. Accepts NULL. */
void signal_stack_begin(void *stack);
void signal_stack_end(void);

#endif
