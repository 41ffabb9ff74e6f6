/* The flight ring, the recordings and the triggers in `tailrace status`. An older collector tells
 * of none, and they are then left out. */
#ifndef CLIENTS_CLI_COMMANDS_STATUS_RECORDINGS_H
#define CLIENTS_CLI_COMMANDS_STATUS_RECORDINGS_H

#include "clients/cli/output/table.h"
#include "common/base/json.h"
#include "proto/control.pb-c.h"

/* The members `flight`, `recordings` and `triggers`. */
void status_recordings_write(struct json *json, const Tailrace__Status *status, int64_t now_ns);

/* Rows of two cells, for the ring and the triggers. */
void status_recordings_add_rows(struct table *table, const Tailrace__Status *status,
                                int64_t now_ns);
/* A blank line and the table of recordings. */
void status_recordings_append(GString *out, const Tailrace__Status *status, int64_t now_ns);

#endif
