#include "server/shared/shared.h"

#include <string.h>

enum {
    ID_DIGITS = 16,
    /* What a value may take once it is unpacked. */
    SPARE_BYTES = 1 << 20,
    GROWTH_MAX = 64,
};

GBytes *shared_pack(const ProtobufCMessage *message)
{
    GByteArray *bytes = g_byte_array_new();
    message_append(bytes, message);
    return g_byte_array_free_to_bytes(bytes);
}

void *shared_unpack(const ProtobufCMessageDescriptor *descriptor, GBytes *value)
{
    size_t size = 0;
    const uint8_t *data = g_bytes_get_data(value, &size);
    struct arena *arena = arena_new(SPARE_BYTES + GROWTH_MAX * size);
    const ProtobufCMessage *message = message_unpack(arena, descriptor, data, size);
    void *copy = message != NULL ? message_copy(message) : NULL;
    arena_free(arena);
    return copy;
}

bool shared_check_version(uint32_t version, struct error *err)
{
    return version <= SHARED_VERSION ||
           error_set(err, ERROR_UNSUPPORTED, "it has version %u, and needs a newer Tailrace",
                     version);
}

bool shared_read_key_id(const char *key, uint64_t *id)
{
    const char *dot = strchr(key, '.');
    if (dot == NULL || strspn(dot + 1, "0123456789abcdef") != ID_DIGITS) {
        return false;
    }
    *id = g_ascii_strtoull(dot + 1, NULL, 16);
    return true;
}
