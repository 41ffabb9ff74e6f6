/* A recording's settings (docs/recordings.md). */
#ifndef SERVER_CONTROL_RECORDING_H
#define SERVER_CONTROL_RECORDING_H

#include "proto/orders.h"
#include "server/definitions/definitions.h"

extern const struct definition_kind recording_kind;

/* What collectors are told of a definition of that kind, with its end by the server's clock. For
 * message_free(). */
Tailrace__Recording *recording_new(const Tailrace__Definition *definition);

#endif
