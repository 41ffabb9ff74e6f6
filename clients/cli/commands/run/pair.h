/* The private server and collector of `run -o`, on threads of this process. They log nothing, and
 * the server lets in only its own token. */
#ifndef CLIENTS_CLI_COMMANDS_RUN_PAIR_H
#define CLIENTS_CLI_COMMANDS_RUN_PAIR_H

#include "clients/cli/client/api.h"
#include "clients/cli/commands/run/scratch.h"

struct pair;

/* Borrows the directories. */
struct pair *pair_start(const struct scratch *scratch, struct error *err);

/* Returns once the server has all that was recorded so far, and stops the collector. It fails if
 * that takes over a minute; the server then still answers with what it has. */
bool pair_finish(struct pair *pair, bool *had_no_pool, struct error *err);

/* A client of the server, which lasts as long as the pair. */
struct api *pair_api(const struct pair *pair);

/* Accepts NULL. */
void pair_stop(struct pair *pair);

#endif
