/* The table of commands. The help, the manual page and the completions are all made from it. */
#ifndef CLIENTS_CLI_COMMANDS_H
#define CLIENTS_CLI_COMMANDS_H

#include "common/base/options.h"

extern const struct option_program cli_program;

#endif
