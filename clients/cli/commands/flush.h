/* What `tailrace flush` does, for other commands. */
#ifndef CLIENTS_CLI_COMMANDS_FLUSH_H
#define CLIENTS_CLI_COMMANDS_FLUSH_H

#include "common/base/error.h"

#include <stdint.h>

/* Waits until the server has all that the collector's host has recorded so far. Prints nothing. */
bool flush_quietly(const char *run_dir, int64_t timeout_ns, struct error *err);

#endif
