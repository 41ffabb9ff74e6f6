/* One process that is being sampled: turns its records into a pool. One thread at a time. */
#ifndef COLLECTOR_ATTACH_TARGET_H
#define COLLECTOR_ATTACH_TARGET_H

#include "collector/attach/perf_event.h"
#include "collector/writer/pool_writer.h"

struct target_totals {
    uint64_t samples;
    uint64_t partial; /* Of those, with a stack that does not reach the thread's entry. */
    uint64_t lost;
    uint64_t execs;
    int64_t weight_ns;
    int64_t unseen_ns; /* Of that, in which no sample fell. */
};

/* What all targets share. */
struct target_commons {
    struct code_cache *cache;
    unsigned ring_count;
    /* Whether samples come from events on its threads, and not on whole CPUs. */
    bool is_by_thread;
    struct target_totals totals;
};

struct target;

/* Reads its clocks. Borrows `commons`, and takes `space`, which may be NULL: the mappings that are
 * known so far. It has no pool until it needs one. */
struct target *target_new(struct target_commons *commons, const struct pool_plan *plan,
                          const struct identity *identity, struct space *space);
/* Writes what is pending, and the time that no sample saw. Accepts NULL. */
void target_free(struct target *target);

const struct identity *target_identity(const struct target *target);
/* NULL while its mappings are not known. */
const struct space *target_space(const struct target *target);

/* Creates the pool now. */
bool target_open_pool(struct target *target, int64_t now_ns, struct error *err);
/* Has `cpu` reported as degraded. */
void target_degrade(struct target *target, const char *reason);

/* What recordings want of it; nothing while it has no pool, and 0 until the collector has seen
 * that. */
uint64_t target_wish(const struct target *target);
/* Those that it was started with, and those that run. */
uint32_t target_own_profilers(const struct target *target);
uint32_t target_profilers(const struct target *target);
/* Runs and reports these from now on, and takes samples to come at that interval. By thread, they
 * must be of new events. */
void target_retune(struct target *target, uint32_t profilers, int64_t interval_ns);
/* Forgets the pending samples and the time since the last flush, which another has sampled. */
void target_disown(struct target *target);

/* Before each round of records, since the clock goes with the process. Optional by CPU. */
void target_read_clock(struct target *target);
/* Takes any record of the process but an exec. Samples wait for target_flush(). */
void target_take(struct target *target, const struct perf_record *record, unsigned ring);
/* After records were lost, which may have been mappings. */
void target_read_mappings(struct target *target);
bool target_has_pending(const struct target *target);
void target_flush(struct target *target);

/* About once a second: accounts for CPU time in which no sample fell. */
void target_settle(struct target *target, int64_t now_ns);
/* Whether all its losses are in a pool. It tries for one if not. */
bool target_has_told_losses(struct target *target, int64_t now_ns);
/* Ends the pool and frees the files, until the next sample. */
void target_rest(struct target *target);

#endif
