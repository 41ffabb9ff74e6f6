/* What the collector adds for a process that has profilers: the counters of `process`, and the
 * mark `profilers`, which says how each is doing. */
#ifndef COLLECTOR_PROFILERS_WATCH_H
#define COLLECTOR_PROFILERS_WATCH_H

#include "collector/drain/decoder.h"

/* Adds what is due to the outbox. Call it between decoder_begin() and the pool's end, for a pool
 * that has a `profile`. It keeps its state in `pool->watch`. */
void watch_harvest(struct decoder *decoder, struct outbox *outbox, struct pool_file *pool);

/* Accepts NULL. */
void watch_free(struct watch *watch);

#endif
