/* Decodes protobuf's JSON form into protobuf-c's structs. Keys are in camel case or as in the
 * schema, numbers may be strings, and enums may be names. Unknown keys are passed over. */
#ifndef COMMON_FORMATS_PROTOBUF_JSON_H
#define COMMON_FORMATS_PROTOBUF_JSON_H

#include "common/formats/protobuf/fields.h"
#include "common/formats/source.h"

struct protobuf_json {
    const ProtobufCMessageDescriptor *descriptor; /* Of each document. It has only lists. */
    size_t part_bytes_max;
    /* Names of fields, each list ending in NULL. Other `bytes` are text. */
    const char *const *base64_fields;
    const char *const *id_fields; /* Hex, or else base64. One that is neither becomes one byte. */
    /* Borrows one element of a document's lists, so that a file of any size takes little memory. */
    bool (*take_part)(void *context, const ProtobufCMessage *part, struct error *err);
    void *context;
};

/* Takes any number of documents. A failure names its place. */
bool protobuf_read_json(struct source *source, const struct protobuf_json *form, struct error *err);
/* NULL if it has none for that key. */
const ProtobufCFieldDescriptor *protobuf_json_field(const ProtobufCMessageDescriptor *descriptor,
                                                    struct text key);

#endif
