/* Where a process has mapped its assemblies. A rundown lists no precompiled P/Invoke stub, so that
 * is all that can be told of one. */
#ifndef COLLECTOR_DOTNET_ASSEMBLIES_H
#define COLLECTOR_DOTNET_ASSEMBLIES_H

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

/* It starts with only the pid. */
struct assemblies {
    pid_t pid;
    GArray *files; /* Of struct mapped_file. */
    int64_t read_ns;
};

void assemblies_clear(struct assemblies *assemblies);

/* For g_free(): `[Shop.dll]`, or NULL if the address lies in none. */
char *assemblies_name(struct assemblies *assemblies, uint64_t address, int64_t now_ns);

#endif
