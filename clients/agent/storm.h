/* Keeps each profiler to about a thousand samples a second, after a burst of some thousands,
 * without bias in its totals. A storm has a level, which rises with the samples taken beyond that
 * rate. */
#ifndef CLIENTS_AGENT_STORM_H
#define CLIENTS_AGENT_STORM_H

#include "clients/agent/sample.h"

bool storm_start(void);

/* 0 in calm. Each level is to halve the number of samples. */
unsigned storm_level(enum pool_profiler profiler);
void storm_count_sample(enum pool_profiler profiler);

/* Decides whether to take a sample, and counts it. In a storm, one that is lighter than `unit`
 * doubled for each level is taken only by chance, and its weight is raised to make up for that. */
bool storm_admit(struct weight *weight, int64_t unit);

#endif
