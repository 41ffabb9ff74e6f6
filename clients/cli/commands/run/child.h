/* The command of `run -o`, as a child that we stand in for. It is forked before the server and the
 * collector start, and so inherits none of their descriptors, limits or signal settings. */
#ifndef CLIENTS_CLI_COMMANDS_RUN_CHILD_H
#define CLIENTS_CLI_COMMANDS_RUN_CHILD_H

#include "common/base/error.h"

#include <signal.h>

struct child {
    sigset_t inherited_mask;
    pid_t pid; /* 0 unless it is yet to be waited for. */
    int fd;
    int status; /* As from waitpid(). */
};

/* Comes first, and before any thread: blocks the signals that child_wait() passes on. */
void child_prepare(struct child *child);

/* Also before any thread. It takes the environment as it is now, and waits to be started. */
bool child_fork(struct child *child, char *const *command, struct error *err);

/* Returns 0, or the errno of its exec. */
int child_start(struct child *child);

/* Passes signals on until it has ended. Its own children are not waited for. */
void child_wait(struct child *child);

/* Drops the signals that have come since, and lets later ones through. */
void child_release_signals(const struct child *child);

/* Ends one that was never started. */
void child_close(struct child *child);

/* Returns its exit status, or dies by its signal. */
int child_pass_on_status(const struct child *child);

#endif
