/* The profilers that work by defining the functions that they watch. Each of these checks that the
 * program's calls do arrive there, and if not, reports why and fails. Not async-signal-safe. */
#ifndef CLIENTS_AGENT_PROFILERS_PROFILERS_H
#define CLIENTS_AGENT_PROFILERS_PROFILERS_H

#include "proto/pool_profile.h"

bool contention_start(enum pool_profiler profiler);
/* For `alloc` and for `heap`. */
bool alloc_start(enum pool_profiler profiler);
bool exception_start(enum pool_profiler profiler);

#endif
