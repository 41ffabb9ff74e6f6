/* W3C trace context on open spans. Each span must have room for its ids. */
#ifndef CLIENTS_SDK_TRACE_CONTEXT_H
#define CLIENTS_SDK_TRACE_CONTEXT_H

#include "clients/sdk/lane.h"

/* Makes `span` a child of the lane's innermost open span, if that has a trace. */
void trace_inherit(struct lane *lane, struct pool_record *span);

/* Makes it a child of the header's span, or else the root of a new trace and returns false. */
bool trace_join(struct lane *lane, struct pool_record *span, const char *traceparent);

/* Writes the header that names `span`, which starts a trace if it has none. */
void trace_format(struct lane *lane, struct pool_record *span, char out[TAILRACE_TRACEPARENT_SIZE]);

#endif
