/* Packing and unpacking protobuf messages, with a bound on what untrusted bytes can allocate. */
#ifndef PROTO_MESSAGE_H
#define PROTO_MESSAGE_H

#include "common/base/arena.h"

#include <glib.h>
#include <protobuf-c/protobuf-c.h>

/* Sets an optional number. Zero is every field's default, so it is not sent. */
#define MESSAGE_SET(message, field, from)                                                          \
    do {                                                                                           \
        (message)->field = (from);                                                                 \
        (message)->has_##field = (message)->field != 0;                                            \
    } while (0)

void message_append(GByteArray *out, const ProtobufCMessage *message);
GBytes *message_to_bytes(const ProtobufCMessage *message);

/* These two make a message for message_free(). */
void *message_copy(const ProtobufCMessage *message);
/* The bytes are untrusted. NULL if they are malformed, or would grow out of all proportion. */
void *message_from_bytes(const ProtobufCMessageDescriptor *descriptor, GBytes *bytes);
/* Of any message that was unpacked without an arena. Accepts NULL. */
void message_free(void *message);

/* The message lives in the arena. NULL if the bytes are malformed or need more than its limit.
 *
 * Bytes from another process come through here, since only the arena bounds protobuf-c: a field of
 * 2 bytes can take over 100, and each repeat of a message that is not `repeated` copies its lists
 * again. Nesting has no limit, so no schema that is unpacked may contain itself.
 *
 * A string ends at its first NUL and need not be UTF-8. An enum may hold any number. Absent strings
 * and messages are NULL, and so is the `data` of empty bytes. Unknown fields stay, and are packed
 * again. */
void *message_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                     const uint8_t *data, size_t size);

#endif
