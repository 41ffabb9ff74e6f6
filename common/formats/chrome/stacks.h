/* Viewers do not look into an instant's args for a stack. What they do draw is a CPU profile in
 * V8's form: for each thread one `Profile` event, and `ProfileChunk` events that add nodes to its
 * call tree and list its samples. So CPU samples are written a second time, in that form. */
#ifndef COMMON_FORMATS_CHROME_STACKS_H
#define COMMON_FORMATS_CHROME_STACKS_H

#include "common/formats/chrome/lanes.h"

/* One thread at a time. At most about 12 MiB: past that it forgets, and repeats nodes. */
struct chrome_stacks;

struct chrome_stacks *chrome_stacks_new(void);
void chrome_stacks_free(struct chrome_stacks *stacks);

/* Whether events of that type are drawn so. */
bool chrome_stacks_takes(const struct batch *batch, uint64_t type);

/* Both append any number of events, each with a comma in front. */
void chrome_stacks_add(struct chrome_stacks *stacks, const struct batch *batch, uint32_t row,
                       struct chrome_lane lane, int64_t origin_ns, GString *out);
void chrome_stacks_finish(struct chrome_stacks *stacks, GString *out);

#endif
