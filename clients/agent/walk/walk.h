/* Walks the calling thread's stack, by .eh_frame where there is one and else by frame pointers.
 *
 * The usual unwinders would not do inside another's program at any instruction: they take the
 * loader's lock, keep descriptors, replace the C++ run time's own, or crash on a wrong table. */
#ifndef CLIENTS_AGENT_WALK_WALK_H
#define CLIENTS_AGENT_WALK_WALK_H

#include "clients/sdk/own_pool.h"

#include <ucontext.h>

struct walk_result {
    size_t frames;
    bool is_whole; /* It reached the thread's entry. */
};

bool walk_start(void);

/* Writes up to POOL_FRAMES_MAX frames to `out`, which need not be aligned. The other arguments are
 * as in struct origin. The agent's own frames are left out, unless a signal interrupted them. Call
 * it under the guard. */
struct walk_result walk_stack(struct own_pool *pool, const ucontext_t *context, const void *leaf,
                              void *out);

#endif
