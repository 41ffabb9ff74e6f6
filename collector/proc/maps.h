/* What a process has mapped, from its `maps` in /proc. Not for the drain thread, since
 * reading that waits for the process's own changes to it. */
#ifndef COLLECTOR_PROC_MAPS_H
#define COLLECTOR_PROC_MAPS_H

#include "collector/proc/proc.h"

struct maps_line {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;
    bool is_code;
    const char *path; /* May be empty. It lasts for the call. */
};

typedef void maps_visitor(void *context, const struct maps_line *line);

/* In order of address. It goes through a thread that lives, should the first have ended. */
void maps_visit(pid_t pid, maps_visitor *visit, void *context);
/* The base names of the files that it has mapped, as code or not, and that end in `suffix`. */
GPtrArray *maps_list_names(pid_t pid, const char *suffix);
bool maps_have_file(pid_t pid, const char *suffix);

/* Neighbouring mappings of one file. */
struct mapped_file {
    uint64_t start;
    uint64_t end;
    uint64_t inode;
    bool has_code;
    char link[64]; /* To the first mapping, in the process's directory. */
    char *path;    /* Ends in " (deleted)" if the file has lost it. */
};

/* Of struct mapped_file, for the caller to unref. Empty if `process_fd` is -1 or cannot be read. */
GArray *maps_read(int process_fd);

#endif
