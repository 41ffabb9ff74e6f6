/* A value on the board, or in the bucket, that is one record of proto/record.h. No I/O. */
#ifndef SERVER_CLUSTER_LOG_VALUE_H
#define SERVER_CLUSTER_LOG_VALUE_H

#include "proto/message.h"
#include "proto/record.h"

GBytes *value_encode(enum record_type type, const ProtobufCMessage *message);

/* The message lives in the arena. `name` is for messages. A newer version is ERROR_UNSUPPORTED. */
void *value_decode(GBytes *value, const char *name, enum record_type type,
                   const ProtobufCMessageDescriptor *descriptor, struct arena *arena,
                   struct error *err);

#endif
