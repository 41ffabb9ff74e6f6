#include "common/formats/protobuf/fields.h"

#include "common/base/units.h"

enum {
    FIRST_CAPACITY = 4
};

struct protobuf_list protobuf_list(const ProtobufCMessage *message, uint32_t number)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(message->descriptor, number);
    return (struct protobuf_list){
        protobuf_child(message, number),
        *(const size_t *)((const char *)message + field->quantifier_offset)};
}

const void *protobuf_child(const ProtobufCMessage *message, uint32_t number)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(message->descriptor, number);
    const void *child = NULL;
    memcpy(&child, (const char *)message + field->offset, sizeof child);
    return child;
}

void *protobuf_alloc(struct arena *arena, size_t bytes, struct error *err)
{
    void *memory = arena_alloc(arena, bytes);
    if (memory == NULL) {
        error_set(err, ERROR_LIMIT,
                  "decoded, the message is past the limit of %s; send smaller ones",
                  units_format_size(arena_limit_bytes(arena)).text);
    }
    return memory;
}

ProtobufCMessage *protobuf_new(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                               struct error *err)
{
    ProtobufCMessage *message = protobuf_alloc(arena, descriptor->sizeof_message, err);
    if (message != NULL) {
        memset(message, 0, descriptor->sizeof_message);
        message->descriptor = descriptor;
    }
    return message;
}

static size_t item_bytes(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return protobuf_is_narrow(field) ? sizeof(uint32_t) : sizeof(uint64_t);
    }
}

/* A list is full when its count is a power of two. */
void *protobuf_append(struct arena *arena, ProtobufCMessage *message,
                      const ProtobufCFieldDescriptor *field, struct error *err)
{
    size_t *count = (size_t *)((char *)message + field->quantifier_offset);
    char *items = NULL;
    memcpy(&items, (char *)message + field->offset, sizeof items);
    size_t bytes = item_bytes(field);
    if (*count == 0 || (*count >= FIRST_CAPACITY && (*count & (*count - 1)) == 0)) {
        char *grown = protobuf_alloc(arena, MAX(FIRST_CAPACITY, 2 * *count) * bytes, err);
        if (grown == NULL) {
            return NULL;
        }
        items = *count == 0 ? grown : memcpy(grown, items, *count * bytes);
        memcpy((char *)message + field->offset, &items, sizeof items);
    }
    return items + (*count)++ * bytes;
}
