/* The program that `run` is about to start. */
#ifndef CLIENTS_CLI_COMMANDS_RUN_PROGRAM_H
#define CLIENTS_CLI_COMMANDS_RUN_PROGRAM_H

#include <stdbool.h>

/* Looks at the file that the name leads to, through PATH and `#!` lines, and warns if the agent
 * cannot profile it. Returns false if the agent must not even be preloaded, for its children's
 * sake: the program's loader would fail on it. */
bool run_program_check(const char *name);

/* Says why exec failed, given its errno, and returns the exit status that a shell would. */
int run_program_refuse(const char *name, int cause);

#endif
