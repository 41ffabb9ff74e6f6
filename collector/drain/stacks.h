/* Turns the frames of a pool's samples into a batch's stacks, with the names known by now. */
#ifndef COLLECTOR_DRAIN_STACKS_H
#define COLLECTOR_DRAIN_STACKS_H

#include "collector/drain/pool_file.h"
#include "proto/batch_builder.h"

struct stacks;

/* Borrows both. The batch counts as full at `*full_bytes`. */
struct stacks *stacks_new(struct batch_builder *builder, const size_t *full_bytes);
void stacks_free(struct stacks *stacks);

/* Call whenever the pool or the batch changes. Borrows the pool. */
void stacks_begin(struct stacks *stacks, const struct pool_file *pool);

/* Gives the last row its stack. An allocation's begins at the caller of `operator new`. Returns
 * false if the outer frames had to be left out, for the batch to stay within its limits. */
bool stacks_add(struct stacks *stacks, struct text frames, bool is_allocation);

#endif
