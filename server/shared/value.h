/* The values of proto/shared.proto, as bytes. No I/O. */
#ifndef SERVER_SHARED_VALUE_H
#define SERVER_SHARED_VALUE_H

#include "common/base/error.h"
#include "proto/message.h"
#include "proto/shared.pb-c.h"

enum {
    SHARED_VERSION = 1
};

GBytes *value_pack(const ProtobufCMessage *message);
/* The bytes are untrusted. NULL if they are malformed. Free it as an unpacked message. */
void *value_unpack(const ProtobufCMessageDescriptor *descriptor, GBytes *value);
/* Accepts NULL. */
void value_free(void *message);

/* Fails with ERROR_UNSUPPORTED for a later one. */
bool value_check_version(uint32_t version, struct error *err);
/* Reads the id that follows a key's first word. */
bool value_read_key_id(const char *key, uint64_t *id);

#endif
