/* Where a command writes a file. A regular file is written under another name, and takes its own
 * only when it is whole. Anything else (a pipe, a device, /dev/stdout) is written directly. */
#ifndef CLIENTS_CLI_OUTPUT_DESTINATION_H
#define CLIENTS_CLI_OUTPUT_DESTINATION_H

#include "common/base/error.h"

struct destination {
    int fd;
    char *name; /* For messages. */
    /* Both NULL if it is written directly. */
    char *path;
    char *draft_path;
};

/* NULL and `-` are standard output. A FIFO makes it wait for a reader. Close it even if it fails.
 */
bool destination_open(struct destination *destination, const char *path, struct error *err);
/* Puts the file in place. */
bool destination_commit(struct destination *destination, struct error *err);
/* Removes what was not committed. */
void destination_close(struct destination *destination);

#endif
