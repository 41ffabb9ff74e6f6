/* Puts the agent into LD_PRELOAD, for `run`. */
#ifndef CLIENTS_CLI_COMMANDS_RUN_AGENT_H
#define CLIENTS_CLI_COMMANDS_RUN_AGENT_H

#include "common/base/error.h"

/* Finds the agent that was built or installed with this executable, and changes our environment,
 * so it must come before any thread. An agent that is there already gives way. */
bool run_agent_preload(struct error *err);

#endif
