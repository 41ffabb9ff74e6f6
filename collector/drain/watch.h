/* What the collector adds for a process that has profilers: the counters of `process`, and the
 * mark `profilers`, which says how each is doing. All of it is for the drain thread. */
#ifndef COLLECTOR_DRAIN_WATCH_H
#define COLLECTOR_DRAIN_WATCH_H

#include "collector/drain/decoder.h"
#include "collector/profilers/reports.h"

/* Call it once a second, between rounds, with all the pools. Returns whether any is now due. */
bool watch_tick(GPtrArray *pools);

/* Whether the next round should harvest the pool, however little it holds. */
bool watch_is_due(const struct pool_file *pool);

/* Adds what is due to the outbox. Call it between decoder_begin() and the pool's end, for a pool
 * that has a `profile`. It keeps its state in `pool->watch`. */
void watch_harvest(struct decoder *decoder, struct outbox *outbox, struct pool_file *pool);

/* Call it for each pool of a note that is applied, before the outbox is emptied. What a dropped
 * batch held is added again by a later harvest. Accepts NULL. */
void watch_spooled(struct watch *watch);

/* As they are now, with our own verdict on `process`. Those that nobody wants are off. */
void watch_reports(const struct pool_file *pool, struct reports *reports);

/* Changes when a harvest finds a state or a reason changed; 0 while all have been off. */
uint64_t watch_changes(const struct pool_file *pool);

/* Accepts NULL. */
void watch_free(struct watch *watch);

#endif
