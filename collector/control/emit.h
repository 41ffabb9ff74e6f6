/* Spools the events that `tailrace emit` sends: all of a request or none, and once. */
#ifndef COLLECTOR_CONTROL_EMIT_H
#define COLLECTOR_CONTROL_EMIT_H

#include "collector/drain/outbox.h"
#include "collector/host.h"
#include "proto/control.pb-c.h"

enum {
    EMIT_REMEMBERED_IDS = 1024
};

/* Starts zeroed. */
struct emit_memory {
    uint64_t ids[EMIT_REMEMBERED_IDS];
    size_t count;
};

void emit_remember(struct emit_memory *memory, uint64_t id);

/* The outbox is empty before and after. */
bool emit_spool(struct emit_memory *memory, const Tailrace__Emit *request, struct outbox *outbox,
                const struct host *host, struct error *err);

#endif
