#include "server/cluster/log/value.h"

GBytes *value_encode(enum record_type type, const ProtobufCMessage *message)
{
    GByteArray *data = g_byte_array_new();
    record_append(data, type, message, NULL, 0);
    return g_byte_array_free_to_bytes(data);
}

void *value_decode(GBytes *value, const char *name, enum record_type type,
                   const ProtobufCMessageDescriptor *descriptor, struct arena *arena,
                   struct error *err)
{
    size_t size = 0;
    const uint8_t *data = g_bytes_get_data(value, &size);
    size_t at = 0;
    struct record record;
    bool is_record = record_next(data, size, &at, &record) && record.size == size;
    if (is_record && !record_check_version(&record, name, err)) {
        return NULL;
    }
    void *message = is_record && record.type == type
                        ? message_unpack(arena, descriptor, record.meta, record.meta_bytes)
                        : NULL;
    if (message == NULL) {
        error_set(err, ERROR_IO, "the cluster's '%s' is corrupt", name);
    }
    return message;
}
