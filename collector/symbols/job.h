/* One piece of a worker's work on a module. The drain thread fills in the question, hands the whole
 * job over, and touches it again only when it has come back. */
#ifndef COLLECTOR_SYMBOLS_JOB_H
#define COLLECTOR_SYMBOLS_JOB_H

#include "collector/symbols/binary.h"
#include "collector/symbols/perf_map.h"

enum job_step {
    JOB_NONE,
    JOB_OPEN,  /* Takes hold of the file. */
    JOB_LOAD,  /* Also looks for its debug files, and reads what is new. */
    JOB_FETCH, /* Asks debuginfod. */
    JOB_NAME,
    JOB_REST, /* Frees the debug information. */
    JOB_CLOSE,
};

struct job {
    /* The question. */
    enum job_step step;
    const struct module *module;
    struct process_claim claim;
    GArray *addresses; /* Of uint64_t, for JOB_NAME. */

    /* The answer. */
    GPtrArray *names; /* Of struct name, one for each address. */
    bool has_changed; /* Earlier names are out of date. */

    /* Kept from one step to the next. One of them is NULL, and after JOB_CLOSE both are. */
    struct binary *binary;
    struct perf_map *perf_map;
};

/* May take any time. */
void job_run(struct job *job, struct process_finder *finder);

#endif
