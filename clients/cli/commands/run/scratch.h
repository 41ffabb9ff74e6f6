/* The temporary directories of `run -o`. A process of their own removes them, so that happens
 * however we end, SIGKILL included. */
#ifndef CLIENTS_CLI_COMMANDS_RUN_SCRATCH_H
#define CLIENTS_CLI_COMMANDS_RUN_SCRATCH_H

#include "common/base/error.h"

#include <sys/types.h>

struct scratch {
    char *disk;    /* Under TMPDIR, and private. */
    char *memory;  /* Under /dev/shm where that can be. It holds only the next. */
    char *run_dir; /* Its name is a secret, for the command and its children. */
    pid_t sweeper;
    int sweeper_fd;
};

/* It forks, so it must come before any thread. Close it even if it fails. */
bool scratch_open(struct scratch *scratch, struct error *err);
/* Returns once they are gone. */
void scratch_close(struct scratch *scratch);

#endif
