/* Cuts a stream of server-sent events into messages. It does no I/O. */
#ifndef CLIENTS_CLI_CLIENT_SSE_H
#define CLIENTS_CLI_CLIENT_SSE_H

#include "common/base/text.h"

struct sse;

struct sse *sse_new(void);
/* Accepts NULL. */
void sse_free(struct sse *sse);

/* Where the stream's bytes are to be appended. */
GString *sse_input(struct sse *sse);
/* Forgets an unfinished message, for a new connection. */
void sse_reset(struct sse *sse);

/* The data of the next whole message, which lasts until the next call; false if none is whole. */
bool sse_next(struct sse *sse, struct text *data);

#endif
