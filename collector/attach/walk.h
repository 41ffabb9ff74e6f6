/* Walks one sample's stack: by the files' unwind tables, and by frame pointers where they have
 * none. Whatever the stack and the files hold, it ends within POOL_FRAMES_MAX steps. */
#ifndef COLLECTOR_ATTACH_WALK_H
#define COLLECTOR_ATTACH_WALK_H

#include "collector/attach/space.h"

struct walk_start {
    struct machine machine;
    /* The return addresses that the kernel found by frame pointers. They reach past the copy of
     * the stack, and across the stacks of a goroutine and its thread. */
    const uint64_t *chain;
    size_t chain_count;
};

struct walk {
    /* Leaf first. Each lies within its instruction, as pool_profile.h has it. */
    uint64_t addresses[POOL_FRAMES_MAX];
    size_t count;
    bool is_whole; /* It reached the thread's entry. */
};

void walk_stack(struct walk *walk, const struct walk_start *start, struct space *space,
                struct code_cache *cache);

#endif
