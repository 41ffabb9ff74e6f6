/* /tmp/perf-PID.map, in which a JIT lists its code as lines of `START SIZE name`, in hex. One
 * thread at a time, and not the drain thread. */
#ifndef COLLECTOR_SYMBOLS_PERF_MAP_H
#define COLLECTOR_SYMBOLS_PERF_MAP_H

#include "collector/proc/root.h"
#include "collector/symbols/module.h"

struct perf_map;

struct perf_map *perf_map_new(void);
/* Accepts NULL. */
void perf_map_free(struct perf_map *map);

/* Reads what the file has gained, or all of it if it was written anew. Returns whether names may
 * differ from those before. */
bool perf_map_load(struct perf_map *map, const struct root *root,
                   const struct process_claim *claim);

struct name *perf_map_name(const struct perf_map *map, uint64_t address);
size_t perf_map_bytes(const struct perf_map *map);

#endif
