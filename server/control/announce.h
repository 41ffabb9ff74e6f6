/* What a webhook is told of a firing. */
#ifndef SERVER_CONTROL_ANNOUNCE_H
#define SERVER_CONTROL_ANNOUNCE_H

#include "server/control/snapshot.h"

/* A JSON object, which the caller frees. `server_url` has no final slash. */
char *announce_firing(const Tailrace__KeptSnapshot *snapshot, const struct witness *witness,
                      const char *server_url);

#endif
