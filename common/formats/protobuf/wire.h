/* Decodes other programs' protobuf into protobuf-c's structs. Unlike that library it limits
 * nesting, says where a message goes wrong, and copies no bytes. */
#ifndef COMMON_FORMATS_PROTOBUF_WIRE_H
#define COMMON_FORMATS_PROTOBUF_WIRE_H

#include "common/formats/protobuf/fields.h"

enum {
    PROTOBUF_DEPTH_MAX = 200
};

/* The message lives in the arena, and borrows `bytes`. Unknown fields are passed over. A failure
 * names its place, counted from `file`, in which the bytes lie. */
void *protobuf_read_wire(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                         struct text bytes, const char *file, struct error *err);

#endif
