/* The fields of protobuf-c's structs, by their descriptors. Messages are of proto2, with no
 * defaults, no required fields, and `bytes` for their text. */
#ifndef COMMON_FORMATS_PROTOBUF_FIELDS_H
#define COMMON_FORMATS_PROTOBUF_FIELDS_H

#include "common/base/error.h"
#include "common/base/text.h"
#include "proto/message.h"

static inline struct text protobuf_text(ProtobufCBinaryData bytes)
{
    return (struct text){(const char *)bytes.data, bytes.len};
}

/* The messages of a repeated field. */
struct protobuf_list {
    const ProtobufCMessage *const *items;
    size_t count;
};

/* Each takes the number of a field that the message has. */
struct protobuf_list protobuf_list(const ProtobufCMessage *message, uint32_t number);
const void *protobuf_child(const ProtobufCMessage *message, uint32_t number);

/* For decoders. Each is NULL, with the cause, past the arena's limit. */

ProtobufCMessage *protobuf_new(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                               struct error *err);
void *protobuf_alloc(struct arena *arena, size_t bytes, struct error *err);
void *protobuf_append(struct arena *arena, ProtobufCMessage *message,
                      const ProtobufCFieldDescriptor *field, struct error *err);

/* Marks the field as given, and returns where its next value goes. */
static inline void *protobuf_slot(struct arena *arena, ProtobufCMessage *message,
                                  const ProtobufCFieldDescriptor *field, struct error *err)
{
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        return protobuf_append(arena, message, field, err);
    }
    if (field->quantifier_offset != 0) {
        bool is_choice = (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0;
        *(uint32_t *)((char *)message + field->quantifier_offset) = is_choice ? field->id : 1;
    }
    return (char *)message + field->offset;
}

/* Of a field that holds one number, a boolean or an enum. */
static inline bool protobuf_is_narrow(const ProtobufCFieldDescriptor *field)
{
    return field->type == PROTOBUF_C_TYPE_UINT32 || field->type == PROTOBUF_C_TYPE_INT32 ||
           field->type == PROTOBUF_C_TYPE_BOOL || field->type == PROTOBUF_C_TYPE_ENUM;
}

static inline void protobuf_store(void *slot, const ProtobufCFieldDescriptor *field, uint64_t bits)
{
    if (protobuf_is_narrow(field)) {
        *(uint32_t *)slot = field->type == PROTOBUF_C_TYPE_BOOL ? bits != 0 : (uint32_t)bits;
    } else {
        memcpy(slot, &bits, sizeof bits);
    }
}

#endif
