#include "collector/symbols/job.h"

static void look_at_files(struct job *job, struct process_finder *finder)
{
    struct root root;
    root_enter(&root, finder, &job->claim);
    if (job->perf_map != NULL) {
        job->has_changed = perf_map_load(job->perf_map, &root, &job->claim);
    } else {
        binary_open(job->binary, job->module, &root, job->claim.created_wall_ns);
        job->has_changed = job->step == JOB_LOAD && binary_load(job->binary, job->module, &root);
    }
    root_leave(&root);
}

static void name_addresses(struct job *job)
{
    for (guint i = 0; i < job->addresses->len; i++) {
        uint64_t address = g_array_index(job->addresses, uint64_t, i);
        g_ptr_array_add(job->names, job->perf_map != NULL ? perf_map_name(job->perf_map, address)
                                                          : binary_name(job->binary, address));
    }
}

void job_run(struct job *job, struct process_finder *finder)
{
    job->has_changed = false;
    switch (job->step) {
    case JOB_OPEN:
    case JOB_LOAD:
        look_at_files(job, finder);
        break;
    case JOB_FETCH:
        binary_fetch(job->binary);
        break;
    case JOB_NAME:
        name_addresses(job);
        break;
    case JOB_REST:
        binary_rest(job->binary);
        break;
    case JOB_CLOSE:
        binary_free(g_steal_pointer(&job->binary));
        perf_map_free(g_steal_pointer(&job->perf_map));
        break;
    case JOB_NONE:
        break;
    }
}
