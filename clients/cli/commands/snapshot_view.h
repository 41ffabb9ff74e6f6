/* The server's snapshots, for people. */
#ifndef CLIENTS_CLI_COMMANDS_SNAPSHOT_VIEW_H
#define CLIENTS_CLI_COMMANDS_SNAPSHOT_VIEW_H

#include "clients/cli/client/definition.h"

/* Only for definition_list(). */
extern const struct definition_kind snapshot_view_list;

/* Its window, each host's part, and a command that exports it from `api`. */
void snapshot_view_append(GString *out, const struct json_node *snapshot, const struct api *api);

#endif
