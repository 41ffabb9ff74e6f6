/* `run -o`: profiles a command into a file, with a server and a collector of its own. */
#ifndef CLIENTS_CLI_COMMANDS_RUN_FILE_H
#define CLIENTS_CLI_COMMANDS_RUN_FILE_H

#include "clients/cli/commands/export.h"

/* Reads -o, --format and --type into `request`, which borrows the options. A profile's type is by
 * default the first of `profilers`, and is added to them if it is not among them. */
bool run_file_choose(const struct options *options, uint32_t *profilers,
                     struct export_request *request, struct error *err);

/* The environment must be ready but for the run directory. Returns the exit status, or dies by the
 * command's signal. */
int run_file(char *const *command, const struct export_request *request);

#endif
