/* Spools the events that `tailrace emit` sends: all of a request or none, and once. */
#ifndef COLLECTOR_CONTROL_EMIT_H
#define COLLECTOR_CONTROL_EMIT_H

#include "collector/drain/outbox.h"
#include "collector/host.h"
#include "proto/control.pb-c.h"

/* The outbox is empty before and after. */
bool emit_spool(const Tailrace__Emit *request, struct outbox *outbox, const struct host *host,
                const struct recordings *recordings, struct error *err);

#endif
