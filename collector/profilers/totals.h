/* What the profilers of all processes have reported since the collector started. */
#ifndef COLLECTOR_PROFILERS_TOTALS_H
#define COLLECTOR_PROFILERS_TOTALS_H

#include "proto/pool_profile.h"

struct profiler_totals {
    double samples[POOL_PROFILERS];
    double failed_walks[POOL_PROFILERS];
};

#endif
