/* Gives a fleet's processes and threads the numbers that they have in a Chrome trace. A viewer
 * knows one machine: a pid is one process, and in Perfetto a tid is one thread of all processes,
 * the main one of the process with that pid. So each number is given out once. The first to ask
 * keeps its own, and later ones get a number above any that Linux uses. */
#ifndef COMMON_FORMATS_CHROME_LANES_H
#define COMMON_FORMATS_CHROME_LANES_H

#include "proto/batch.h"

enum {
    /* A lane is remembered while fewer other lanes than this are asked for. One that comes back
     * after it was forgotten gets a new number. */
    CHROME_LANES_REMEMBERED = 50000,
};

struct chrome_lane {
    uint64_t pid;
    uint64_t tid;
    bool is_new_process;
    bool is_new_thread; /* Or it has a new name. */
};

/* One thread at a time. At most about 12 MiB. */
struct chrome_lanes;

struct chrome_lanes *chrome_lanes_new(void);
void chrome_lanes_free(struct chrome_lanes *lanes);

/* Call after each decode. The batch is borrowed until the next call. */
void chrome_lanes_begin(struct chrome_lanes *lanes, const struct batch *batch);
/* For an index into the batch's threads. */
struct chrome_lane chrome_lanes_find(struct chrome_lanes *lanes, uint64_t thread);
/* A further lane for that thread. `tier` is not 0. */
struct chrome_lane chrome_lanes_find_tier(struct chrome_lanes *lanes, struct chrome_lane first,
                                          unsigned tier);

#endif
