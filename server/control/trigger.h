/* A trigger's settings (docs/triggers.md). */
#ifndef SERVER_CONTROL_TRIGGER_H
#define SERVER_CONTROL_TRIGGER_H

#include "proto/orders.h"
#include "server/definitions/definitions.h"

extern const struct definition_kind trigger_kind;

struct trigger {
    Tailrace__Trigger settings; /* What collectors are told. */
    char *webhook;              /* May be NULL. */
};

/* Takes a definition of that kind. */
struct trigger *trigger_new(const Tailrace__Definition *definition);
void trigger_free(struct trigger *trigger);

#endif
