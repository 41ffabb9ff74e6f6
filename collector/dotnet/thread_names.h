/* The names of a process's threads, by the ids that it knows them by. Its events have only those.
 */
#ifndef COLLECTOR_DOTNET_THREAD_NAMES_H
#define COLLECTOR_DOTNET_THREAD_NAMES_H

#include "collector/proc/proc.h"

struct thread_name {
    char text[PROC_NAME_BYTES];
};

struct thread_names;

struct thread_names *thread_names_new(pid_t pid);
void thread_names_free(struct thread_names *names);

/* Empty for one that ended before it was asked for. */
struct thread_name thread_names_find(struct thread_names *names, pid_t tid, int64_t now_ns);

#endif
