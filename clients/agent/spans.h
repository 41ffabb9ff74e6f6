/* What a sample takes from an SDK in the same process: its thread's open spans, trace and name. */
#ifndef CLIENTS_AGENT_SPANS_H
#define CLIENTS_AGENT_SPANS_H

#include "clients/sdk/fields.h"

/* See proto/meeting.h. */
void spans_show_slot(const struct pool_header *pool, const struct pool_slot *slot);

/* Appends the trace and as many spans as fit in `room`, innermost first. */
void spans_describe(struct pool_record *sample, size_t room);

/* The name that the SDK has for the thread; empty if it has none. */
struct slice spans_thread_name(void);

#endif
