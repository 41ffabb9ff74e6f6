/* Samples processes from outside, and writes a pool for each. It sends them no signal and never
 * stops them. One thread at a time, and the thread that made it must outlive it. */
#ifndef COLLECTOR_ATTACH_SAMPLER_H
#define COLLECTOR_ATTACH_SAMPLER_H

#include "collector/attach/target.h"
#include "collector/proc/selector.h"

/* All of it is borrowed. */
struct sampler_options {
    const char *run_dir;
    int64_t interval_ns;
    uint32_t profilers;
    uid_t pool_owner;    /* As in struct pool_plan. */
    const char *service; /* These two as for identity_read(). */
    const char *labels;
    /* Either one process, or every one that matches now or later. */
    pid_t pid;
    struct selector *selector;
};

/* ERROR_INVALID names --sample-every. */
bool sampler_check_interval(int64_t interval_ns, struct error *err);

/* Starts to sample. A failure says what would permit it. */
struct sampler *sampler_start(const struct sampler_options *options, struct error *err);

/* Waits for at most `wait_ns`, and less on a signal; then writes the samples that have come. It has
 * to be called again at once. Returns false once the one process has ended. */
bool sampler_work(struct sampler *sampler, int64_t wait_ns);

/* Whether it sees all users' processes, and so short-lived ones too. */
bool sampler_is_by_cpu(const struct sampler *sampler);
/* Of the one process, or NULL while it is not sampled. Lasts until sampler_work(). */
const struct identity *sampler_identity(const struct sampler *sampler);

/* Writes the last samples, and frees it. */
struct target_totals sampler_stop(struct sampler *sampler);

#endif
