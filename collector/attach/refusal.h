/* Says why the kernel will not let us sample, and what would permit it. Each returns false. */
#ifndef COLLECTOR_ATTACH_REFUSAL_H
#define COLLECTOR_ATTACH_REFUSAL_H

#include "common/base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* What decides whether a process may open perf events at all. */
struct perf_rights {
    int paranoia;     /* kernel.perf_event_paranoid */
    bool has_perfmon; /* CAP_PERFMON or CAP_SYS_ADMIN */
    bool has_admin;   /* CAP_SYS_ADMIN */
    bool has_seccomp;
};

/* `cause` is the errno of an event on our own thread. */
bool refusal_explain(struct perf_rights rights, int cause, struct error *err);
/* The same for this process. */
bool refusal_of_events(int cause, struct error *err);

/* ERROR_LIMIT: a ring could not be mapped. */
bool refusal_of_memory(int cause, uint64_t ring_bytes, struct error *err);

/* Where we may sample ourselves, but not that process, or may not read its mappings. */
bool refusal_of_process(pid_t pid, int cause, struct error *err);

#endif
