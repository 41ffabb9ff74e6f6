/* The files that a process has mapped, from its `maps` in /proc. Not for the drain thread, since
 * reading that waits for the process's own changes to it. */
#ifndef COLLECTOR_SYMBOLS_MAPS_H
#define COLLECTOR_SYMBOLS_MAPS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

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
