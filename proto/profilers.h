/* link.proto's Roster and Profiler: their limits, and their form in JSON. */
#ifndef PROTO_PROFILERS_H
#define PROTO_PROFILERS_H

#include "common/base/json.h"
#include "proto/link.pb-c.h"

enum {
    ROSTER_PROCESSES_MAX = 1000,
    ROSTER_BYTES_MAX = 256 << 10,
};

/* Writes the member `profilers`: an object with a member for each. */
void profilers_write_json(struct json *json, Tailrace__Profiler *const *profilers, size_t count);

#endif
