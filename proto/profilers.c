#include "proto/profilers.h"

void profilers_write_json(struct json *json, Tailrace__Profiler *const *profilers, size_t count)
{
    json_open_object(json, "profilers");
    for (size_t i = 0; i < count; i++) {
        const Tailrace__Profiler *profiler = profilers[i];
        if (profiler->name == NULL || profiler->state == NULL) {
            continue;
        }
        json_open_object(json, profiler->name);
        json_string(json, "state", profiler->state);
        if (profiler->reason != NULL) {
            json_string(json, "reason", profiler->reason);
        }
        if (profiler->interval_ns > 0) {
            json_int(json, "interval", profiler->interval_ns);
        }
        json_int(json, "samples", profiler->samples);
        json_int(json, "failed_walks", profiler->failed_walks);
        json_int(json, "thinned", profiler->thinned);
        json_close_object(json);
    }
    json_close_object(json);
}
