#include "common/formats/protobuf/wire.h"

#include <inttypes.h>

struct decoder {
    struct arena *arena;
    struct error *err;
    const uint8_t *fault; /* The start of the innermost field that failed. */
};

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
};

static bool cut_short(struct decoder *decoder)
{
    return error_set(decoder->err, ERROR_INVALID,
                     "the protobuf is cut short or damaged: a field reaches past its end");
}

static inline bool take_varint(struct decoder *decoder, struct cursor *cursor, uint64_t *value)
{
    if (G_LIKELY(cursor->at < cursor->end && *cursor->at < 0x80)) {
        *value = *cursor->at++;
        return true;
    }
    *value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        if (cursor->at == cursor->end) {
            return cut_short(decoder);
        }
        *value |= (uint64_t)(*cursor->at & 0x7F) << shift;
        if (*cursor->at++ < 0x80) {
            return true;
        }
    }
    return error_set(decoder->err, ERROR_INVALID, "not protobuf: a number has more than 10 bytes");
}

/* Gives a number's bits, or the size of the bytes that it has passed over. */
static inline bool take_value(struct decoder *decoder, struct cursor *cursor, unsigned wire_type,
                              uint64_t *bits)
{
    uint64_t size = wire_type == PROTOBUF_C_WIRE_TYPE_64BIT ? sizeof(uint64_t) : sizeof(uint32_t);
    switch (wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return take_varint(decoder, cursor, bits);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!take_varint(decoder, cursor, &size)) {
            return false;
        }
        break;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        break;
    default:
        return error_set(decoder->err, ERROR_INVALID, "not protobuf: a field has the wire type %u",
                         wire_type);
    }
    if (size > (size_t)(cursor->end - cursor->at)) {
        return cut_short(decoder);
    }
    *bits = size;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_64BIT) {
        memcpy(bits, cursor->at, sizeof *bits);
    }
    cursor->at += size;
    return true;
}

static inline unsigned wire_type_of(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
    case PROTOBUF_C_TYPE_BYTES:
        return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return PROTOBUF_C_WIRE_TYPE_64BIT;
    default:
        return PROTOBUF_C_WIRE_TYPE_VARINT;
    }
}

static inline const ProtobufCFieldDescriptor *
find_field(const ProtobufCMessageDescriptor *descriptor, uint32_t number)
{
    /* Most are numbered without gaps. */
    if (number - 1 < descriptor->n_fields && descriptor->fields[number - 1].id == number) {
        return &descriptor->fields[number - 1];
    }
    return protobuf_c_message_descriptor_get_field(descriptor, number);
}

static bool read_packed(struct decoder *decoder, ProtobufCMessage *message,
                        const ProtobufCFieldDescriptor *field, struct cursor cursor)
{
    while (cursor.at < cursor.end) {
        uint64_t bits = 0;
        void *slot = protobuf_append(decoder->arena, message, field, decoder->err);
        if (slot == NULL || !take_value(decoder, &cursor, wire_type_of(field), &bits)) {
            return false;
        }
        protobuf_store(slot, field, bits);
    }
    return true;
}

static ProtobufCMessage *read_message(struct decoder *decoder,
                                      const ProtobufCMessageDescriptor *descriptor,
                                      ProtobufCMessage *earlier, struct cursor cursor,
                                      unsigned depth);

/* A message that is given twice, where there is room for one, is the two merged. */
static inline ProtobufCMessage *find_earlier(const ProtobufCMessage *message,
                                             const ProtobufCFieldDescriptor *field)
{
    const char *base = (const char *)message;
    ProtobufCMessage *earlier = NULL;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE && field->label != PROTOBUF_C_LABEL_REPEATED &&
        ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) == 0 ||
         *(const uint32_t *)(base + field->quantifier_offset) == field->id)) {
        memcpy(&earlier, base + field->offset, sizeof earlier);
    }
    return earlier;
}

static inline bool read_field(struct decoder *decoder, ProtobufCMessage *message,
                              struct cursor *cursor, unsigned depth)
{
    uint64_t tag = 0;
    uint64_t bits = 0;
    if (!take_varint(decoder, cursor, &tag)) {
        return false;
    }
    unsigned wire_type = tag & 7;
    if (tag >> 3 == 0 || tag > UINT32_MAX) {
        return error_set(decoder->err, ERROR_INVALID,
                         "not protobuf: a field has the number %" PRIu64, tag >> 3);
    }
    if (!take_value(decoder, cursor, wire_type, &bits)) {
        return false;
    }
    const ProtobufCFieldDescriptor *field = find_field(message->descriptor, tag >> 3);
    if (field == NULL) {
        return true;
    }
    bool has_bytes = wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    struct cursor inside = {cursor->at - (has_bytes ? bits : 0), cursor->at};
    if (wire_type != wire_type_of(field)) {
        return has_bytes && field->label == PROTOBUF_C_LABEL_REPEATED
                   ? read_packed(decoder, message, field, inside)
                   : error_set(decoder->err, ERROR_INVALID,
                               "the protobuf is of another kind: field %u of a %s, `%s`, has the "
                               "wrong type",
                               field->id, message->descriptor->short_name, field->name);
    }
    ProtobufCMessage *earlier = find_earlier(message, field);
    void *slot = protobuf_slot(decoder->arena, message, field, decoder->err);
    if (slot == NULL) {
        return false;
    }
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        ProtobufCMessage *child =
            read_message(decoder, field->descriptor, earlier, inside, depth + 1);
        memcpy(slot, &child, sizeof child);
        return child != NULL;
    }
    if (has_bytes) {
        *(ProtobufCBinaryData *)slot = (ProtobufCBinaryData){bits, (uint8_t *)inside.at};
    } else {
        protobuf_store(slot, field, bits);
    }
    return true;
}

static ProtobufCMessage *read_message(struct decoder *decoder,
                                      const ProtobufCMessageDescriptor *descriptor,
                                      ProtobufCMessage *earlier, struct cursor cursor,
                                      unsigned depth)
{
    if (depth == PROTOBUF_DEPTH_MAX) {
        error_set(decoder->err, ERROR_LIMIT, "the protobuf is nested more than %d deep",
                  PROTOBUF_DEPTH_MAX);
        return NULL;
    }
    ProtobufCMessage *message =
        earlier != NULL ? earlier : protobuf_new(decoder->arena, descriptor, decoder->err);
    while (message != NULL && cursor.at < cursor.end) {
        const uint8_t *start = cursor.at;
        if (!read_field(decoder, message, &cursor, depth)) {
            decoder->fault = decoder->fault != NULL ? decoder->fault : start;
            return NULL;
        }
    }
    return message;
}

void *protobuf_read_wire(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
                         struct text bytes, const char *file, struct error *err)
{
    struct decoder decoder = {arena, err, NULL};
    struct cursor cursor = {(const uint8_t *)bytes.data,
                            (const uint8_t *)text_after(bytes, bytes.size).data};
    ProtobufCMessage *message = read_message(&decoder, descriptor, NULL, cursor, 0);
    if (decoder.fault != NULL) {
        error_prefix(err, "byte %td", (const char *)decoder.fault - file + 1);
    }
    return message;
}
