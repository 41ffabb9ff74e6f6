#include "proto/message.h"

/* What message_from_bytes() lets a message take once it is unpacked. */
enum {
    SPARE_BYTES = 1 << 20,
    GROWTH_MAX = 64,
};

void message_append(GByteArray *out, const ProtobufCMessage *message)
{
    size_t at = out->len;
    size_t size = protobuf_c_message_get_packed_size(message);
    if (size > 0) {
        g_byte_array_set_size(out, at + size);
        protobuf_c_message_pack(message, out->data + at);
    }
}

GBytes *message_to_bytes(const ProtobufCMessage *message)
{
    GByteArray *bytes = g_byte_array_new();
    message_append(bytes, message);
    return g_byte_array_free_to_bytes(bytes);
}

void *message_copy(const ProtobufCMessage *message)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    message_append(bytes, message);
    return protobuf_c_message_unpack(message->descriptor, NULL, bytes->len, bytes->data);
}

void *message_from_bytes(const ProtobufCMessageDescriptor *descriptor, GBytes *bytes)
{
    size_t size = 0;
    const uint8_t *data = g_bytes_get_data(bytes, &size);
    struct arena *arena = arena_new(SPARE_BYTES + GROWTH_MAX * size);
    const ProtobufCMessage *message = message_unpack(arena, descriptor, data, size);
    void *copy = message != NULL ? message_copy(message) : NULL;
    arena_free(arena);
    return copy;
}

void message_free(void *message)
{
    if (message != NULL) {
        protobuf_c_message_free_unpacked(message, NULL);
    }
}

static void *allocate(void *arena, size_t size)
{
    return arena_alloc(arena, size);
}

static void keep(void *arena G_GNUC_UNUSED, void *piece G_GNUC_UNUSED)
{
}

void *message_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                     const uint8_t *data, size_t size)
{
    ProtobufCAllocator allocator = {allocate, keep, arena};
    return protobuf_c_message_unpack(descriptor, &allocator, size, data);
}
