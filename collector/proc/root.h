/* Opens files as a pool's owner could, inside its process's root. The paths are untrusted and we
 * may be root. Every call may wait for a file system, so none is for the drain thread. */
#ifndef COLLECTOR_PROC_ROOT_H
#define COLLECTOR_PROC_ROOT_H

#include "collector/proc/process_finder.h"

enum {
    ROOT_GROUPS_MAX = 256
};

struct root {
    int fd;
    int process_fd;  /* Its directory in /proc, or -1 if it cannot be found. */
    bool is_foreign; /* The process's own is out of reach, and `fd` is ours. */
    uid_t user;
    size_t group_count;
    uint64_t groups[ROOT_GROUPS_MAX];
};

/* Takes the root of the process, or else that of another in its mount namespace, or else ours. */
void root_enter(struct root *root, struct process_finder *finder,
                const struct process_claim *claim);
void root_leave(struct root *root);

/* These return a descriptor for the caller to close, or -1. */

/* A regular file, for reading. Links and `..` stay inside the root. */
int root_open(const struct root *root, const char *path);
/* The same in the collector's own root. */
int root_open_ours(const struct root *root, const char *path);
/* The same for a link in the process's directory, such as "exe". */
int root_open_mapped(const struct root *root, const char *link);
/* Anything, such as a directory or a socket, with O_PATH. */
int root_open_place(const struct root *root, const char *path);

#endif
