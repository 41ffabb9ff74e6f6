/* What another process is called in its events. */
#ifndef COLLECTOR_PROC_IDENTITY_H
#define COLLECTOR_PROC_IDENTITY_H

#include "collector/proc/proc.h"
#include "proto/pool.h"

struct identity {
    pid_t pid;
    pid_t witness; /* Whose root and namespaces stand for its own: itself, or its parent. */
    struct proc_stat stat;
    char service[sizeof((struct pool_identity *)0)->service];
    char labels[sizeof((struct pool_identity *)0)->labels];
    bool awaits_names; /* It is in a pod that the kubelet may yet name. */
};

/* The service is `service`, unless that is NULL; else its TAILRACE_SERVICE; else its program's
 * name. The labels are the assembly that `dotnet` runs, its TAILRACE_LABELS, its container's and
 * `labels`, of which a later one counts. Fails for a process that has no program: it has ended, is
 * in the midst of an exec, or is the kernel's. */
bool identity_read(struct identity *identity, pid_t pid, const char *service, const char *labels);

/* For a process that ended before we could look: it is taken to have had its parent's environment
 * and container. `program` is the kernel's name for it, or NULL if it runs its parent's. */
bool identity_inherit(struct identity *identity, pid_t pid, const char *program, pid_t parent);

#endif
