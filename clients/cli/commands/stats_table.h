/* The groups of /api/v1/stats, as a table for people. */
#ifndef CLIENTS_CLI_COMMANDS_STATS_TABLE_H
#define CLIENTS_CLI_COMMANDS_STATS_TABLE_H

#include "common/formats/json_tree.h"

/* `groups` is an array that is not empty. `unit` is that of the groups which name none, or NULL. */
void stats_table_render(const struct json_node *groups, const char *unit, GString *out);

#endif
