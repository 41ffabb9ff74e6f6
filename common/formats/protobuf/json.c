#include "common/formats/protobuf/json.h"

#include "common/formats/decimal.h"
#include "common/formats/json_stream.h"

/* An open object. */
struct level {
    const ProtobufCMessageDescriptor *descriptor;
    ProtobufCMessage *message;             /* NULL for the document. */
    const ProtobufCFieldDescriptor *field; /* Of the last key; NULL if that is unknown. */
    bool is_in_list;
};

struct decoder {
    const struct protobuf_json *form;
    struct arena *arena;
    struct level levels[JSON_STREAM_DEPTH_MAX];
    size_t level_count;
    unsigned passed_depth; /* Of the unknown value that is open; else 0. */
    bool has_known_key;    /* The document, as is the next. */
    bool has_unknown_key;
};

static bool names_field(struct text key, const char *name)
{
    for (size_t i = 0; i < key.size; i++, name++) {
        name += *name == '_' && key.data[i] != '_';
        if (*name == '\0' || g_ascii_tolower(key.data[i]) != *name) {
            return false;
        }
    }
    return *name == '\0';
}

const ProtobufCFieldDescriptor *protobuf_json_field(const ProtobufCMessageDescriptor *descriptor,
                                                    struct text key)
{
    for (unsigned i = 0; key.size > 0 && i < descriptor->n_fields; i++) {
        const char *name = descriptor->fields[i].name;
        if (name[0] == key.data[0] && names_field(key, name)) {
            return &descriptor->fields[i];
        }
    }
    return NULL;
}

static bool must_be(const ProtobufCFieldDescriptor *field, const char *form, struct error *err)
{
    return error_set(err, ERROR_INVALID, "`%s` must be %s", field->name, form);
}

/* Bytes. */

static bool is_hex(struct text text)
{
    size_t digits = 0;
    while (digits < text.size && g_ascii_isxdigit(text.data[digits])) {
        digits++;
    }
    return digits == text.size && digits % 2 == 0;
}

static size_t decode_hex(struct text text, uint8_t *out)
{
    for (size_t i = 0; i < text.size; i += 2) {
        out[i / 2] =
            g_ascii_xdigit_value(text.data[i]) << 4 | g_ascii_xdigit_value(text.data[i + 1]);
    }
    return text.size / 2;
}

/* Either alphabet, padded or not. `out` has room for the text and four more bytes. */
static size_t decode_base64(struct text text, uint8_t *out)
{
    g_autofree char *padded = g_strdup_printf("%.*s%.*s", (int)text.size, text.data,
                                              (int)((4 - text.size % 4) % 4), "===");
    g_strdelimit(g_strdelimit(padded, "-", '+'), "_", '/');
    int state = 0;
    unsigned saved = 0;
    return g_base64_decode_step(padded, strlen(padded), out, &state, &saved);
}

static bool store_bytes(struct decoder *decoder, const ProtobufCFieldDescriptor *field,
                        struct text text, ProtobufCBinaryData *slot, struct error *err)
{
    uint8_t *data = protobuf_alloc(decoder->arena, text.size + 4, err);
    if (data == NULL) {
        return false;
    }
    bool is_id = g_strv_contains(decoder->form->id_fields, field->name);
    *slot = (ProtobufCBinaryData){text.size, data};
    if (is_id && is_hex(text)) {
        slot->len = decode_hex(text, data);
    } else if (is_id && text.data[text.size - 1] != '=') {
        /* Ids of 8 and of 16 bytes are padded. */
        slot->len = 1;
        data[0] = 0;
    } else if (is_id || g_strv_contains(decoder->form->base64_fields, field->name)) {
        slot->len = decode_base64(text, data);
    } else {
        memcpy(data, text.data, text.size);
    }
    return true;
}

/* Numbers. */

static bool read_double(struct text text, uint64_t *bits)
{
    struct value value = {.type = VALUE_DOUBLE};
    bool is_read =
        decimal_read_non_finite(text, &value.real) || decimal_read_double(text, &value.real);
    *bits = value.bits;
    return is_read;
}

static bool read_integer(struct text text, uint64_t *bits)
{
    int64_t integer = 0;
    if (decimal_read_scaled(text, 0, &integer)) {
        *bits = (uint64_t)integer;
        return true;
    }
    g_autofree char *digits = g_strndup(text.data, MIN(text.size, 32));
    return g_ascii_string_to_unsigned(digits, 10, 0, UINT64_MAX, bits, NULL);
}

/* A name that we do not know is 0, as an unknown field is. */
static uint64_t read_enum_name(const ProtobufCEnumDescriptor *descriptor, struct text text)
{
    g_autofree char *name = g_strndup(text.data, MIN(text.size, 100));
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value_by_name(descriptor, name);
    return value != NULL ? (uint64_t)value->value : 0;
}

static bool read_number(const ProtobufCFieldDescriptor *field, const struct json_token *token,
                        uint64_t *bits, struct error *err)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        *bits = text_is(token->text, "true");
        return *bits != 0 || text_is(token->text, "false") || must_be(field, "true or false", err);
    case PROTOBUF_C_TYPE_DOUBLE:
        return read_double(token->text, bits) || must_be(field, "a number", err);
    case PROTOBUF_C_TYPE_ENUM:
        if (!read_integer(token->text, bits)) {
            *bits = read_enum_name(field->descriptor, token->text);
        }
        return true;
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SFIXED64:
        return decimal_read_scaled(token->text, 0, (int64_t *)bits) ||
               must_be(field, "a signed 64-bit integer", err);
    case PROTOBUF_C_TYPE_UINT32:
        /* Such a field is a count or flags, and not worth the rest of the file. */
        *bits = read_integer(token->text, bits) && *bits <= UINT32_MAX ? *bits : 0;
        return true;
    default:
        return read_integer(token->text, bits) || must_be(field, "a 64-bit integer", err);
    }
}

/* Values. */

static bool take_scalar(struct decoder *decoder, const struct level *level,
                        const struct json_token *token, struct error *err)
{
    const ProtobufCFieldDescriptor *field = level->field;
    if (token->type == JSON_TOKEN_OBJECT || token->type == JSON_TOKEN_ARRAY) {
        return must_be(field, field->type == PROTOBUF_C_TYPE_BYTES ? "a string" : "one value", err);
    }
    void *slot = protobuf_slot(decoder->arena, level->message, field, err);
    if (slot == NULL) {
        return false;
    }
    if (field->type == PROTOBUF_C_TYPE_BYTES) {
        return store_bytes(decoder, field, token->text, slot, err);
    }
    uint64_t bits = 0;
    bool is_read = read_number(field, token, &bits, err);
    protobuf_store(slot, field, bits);
    return is_read;
}

static bool open_message(struct decoder *decoder, const struct level *level, struct error *err)
{
    ProtobufCMessage *child = protobuf_new(decoder->arena, level->field->descriptor, err);
    if (child == NULL) {
        return false;
    }
    decoder->levels[decoder->level_count++] = (struct level){child->descriptor, .message = child};
    if (level->message == NULL) {
        return true;
    }
    void *slot = protobuf_slot(decoder->arena, level->message, level->field, err);
    if (slot != NULL) {
        memcpy(slot, &child, sizeof child);
    }
    return slot != NULL;
}

static bool take_value(struct decoder *decoder, struct level *level, const struct json_token *token,
                       struct error *err)
{
    const ProtobufCFieldDescriptor *field = level->field;
    if (field == NULL || token->type == JSON_TOKEN_NULL) {
        bool opens = token->type == JSON_TOKEN_OBJECT || token->type == JSON_TOKEN_ARRAY;
        decoder->passed_depth = opens ? token->depth : 0;
        return true;
    }
    if (field->label == PROTOBUF_C_LABEL_REPEATED && !level->is_in_list) {
        level->is_in_list = true;
        return token->type == JSON_TOKEN_ARRAY || must_be(field, "an array", err);
    }
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) {
        return take_scalar(decoder, level, token, err);
    }
    return token->type == JSON_TOKEN_OBJECT
               ? open_message(decoder, level, err)
               : must_be(field, level->is_in_list ? "an array of objects" : "an object", err);
}

/* Passing over all of a document would lose another format's data without a word. */
static bool end_document(struct decoder *decoder, struct error *err)
{
    const ProtobufCMessageDescriptor *descriptor = decoder->form->descriptor;
    bool is_foreign = decoder->has_unknown_key && !decoder->has_known_key;
    decoder->has_known_key = false;
    decoder->has_unknown_key = false;
    return !is_foreign ||
           error_set(err, ERROR_INVALID, "the object has none of the expected keys, such as `%s`",
                     descriptor->fields[0].name);
}

static bool take_end(struct decoder *decoder, struct level *level, struct error *err)
{
    if (level->is_in_list) {
        level->is_in_list = false;
        return true;
    }
    decoder->level_count--;
    if (decoder->level_count != 1) {
        return decoder->level_count > 1 || end_document(decoder, err);
    }
    bool is_taken = decoder->form->take_part(decoder->form->context, level->message, err);
    arena_reset(decoder->arena);
    return is_taken;
}

static bool take_token(void *context, const struct json_token *token, struct error *err)
{
    struct decoder *decoder = context;
    if (decoder->passed_depth > 0) {
        decoder->passed_depth = token->depth > decoder->passed_depth ? decoder->passed_depth : 0;
        return true;
    }
    if (decoder->level_count == 0) {
        decoder->levels[decoder->level_count++] =
            (struct level){.descriptor = decoder->form->descriptor};
        return token->type == JSON_TOKEN_OBJECT ||
               error_set(err, ERROR_INVALID, "a request must be a JSON object");
    }
    struct level *level = &decoder->levels[decoder->level_count - 1];
    if (token->type == JSON_TOKEN_KEY) {
        level->field = protobuf_json_field(level->descriptor, token->text);
        decoder->has_known_key |= level->field != NULL;
        decoder->has_unknown_key |= level->field == NULL;
        return true;
    }
    return token->type == JSON_TOKEN_END ? take_end(decoder, level, err)
                                         : take_value(decoder, level, token, err);
}

bool protobuf_read_json(struct source *source, const struct protobuf_json *form, struct error *err)
{
    struct decoder decoder = {.form = form, .arena = arena_new(form->part_bytes_max)};
    struct json_listener listener = {take_token, &decoder, .takes_many = true};
    bool is_read = json_stream_read(source, &listener, err);
    arena_free(decoder.arena);
    return is_read;
}
