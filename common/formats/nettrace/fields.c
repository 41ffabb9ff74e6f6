#include "common/formats/nettrace/fields.h"

#include "common/base/json.h"
#include "common/base/timestamp.h"
#include "common/formats/fit.h"
#include "common/formats/render.h"

#include <inttypes.h>

#define FILE_TIME_OF_1970 INT64_C(116444736000000000)

enum {
    NS_PER_FILE_TIME = 100,
    HEX_BYTES_MAX = 512,
    /* An object may have no bytes, so a payload's size alone would not bound the work. */
    STEPS_PER_BYTE = 8,
    STEPS_FREE = 64,
    JSON_BYTES_MAX = 256 << 10, /* No event has room for more. */
};

struct decoding {
    struct text payload;
    size_t bool_bytes;
    size_t steps_left;
    size_t json_bytes; /* Of the fields before this one. */
    size_t end;        /* How far into the payload located arrays reach. */
    GString *text;
};

static struct value integer_value(int64_t integer)
{
    return (struct value){VALUE_INT, .integer = integer};
}

static struct value text_value(const struct decoding *decoding)
{
    return (struct value){VALUE_STRING, .string = {decoding->text->str, decoding->text->len}};
}

/* Past 63 bits it is text, which keeps every digit. */
static struct value unsigned_value(struct decoding *decoding, uint64_t number)
{
    if (number <= INT64_MAX) {
        return integer_value((int64_t)number);
    }
    g_string_printf(decoding->text, "%" PRIu64, number);
    return text_value(decoding);
}

static struct value read_integer(struct decoding *decoding, unsigned code,
                                 struct byte_cursor *cursor)
{
    size_t bytes = (size_t)1 << (code - CODE_INT8) / 2;
    uint64_t number = cursor_number(cursor, bytes);
    if ((code - CODE_INT8) % 2 != 0) {
        return unsigned_value(decoding, number);
    }
    uint64_t sign = UINT64_C(1) << (8 * bytes - 1);
    return integer_value((int64_t)((number ^ sign) - sign));
}

static struct value read_float(struct byte_cursor *cursor)
{
    uint32_t bits = cursor_number(cursor, sizeof bits);
    float real;
    memcpy(&real, &bits, sizeof real);
    return (struct value){VALUE_DOUBLE, .real = real};
}

static void read_guid(GString *text, struct byte_cursor *cursor)
{
    uint64_t first = cursor_number(cursor, 4);
    uint64_t second = cursor_number(cursor, 2);
    uint64_t third = cursor_number(cursor, 2);
    uint64_t rest = GUINT64_SWAP_LE_BE(cursor_number(cursor, 8));
    g_string_printf(text, "%08" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%012" PRIx64,
                    first, second, third, rest >> 48, rest << 16 >> 16);
}

/* One that we cannot hold, such as DateTime.MinValue, is empty. */
static void read_time(GString *text, unsigned code, struct byte_cursor *cursor)
{
    int64_t time_ns = 0;
    bool is_held =
        code == CODE_SYSTEM_TIME
            ? cursor_system_time(cursor, &time_ns)
            : !__builtin_mul_overflow((int64_t)(cursor_number(cursor, 8) - FILE_TIME_OF_1970),
                                      NS_PER_FILE_TIME, &time_ns);
    g_string_assign(text, is_held ? timestamp_format(time_ns).text : "");
}

static bool is_array(unsigned code)
{
    return code == CODE_ARRAY || code == CODE_FIXED_ARRAY || code == CODE_RELATIVE_ARRAY ||
           code == CODE_ABSOLUTE_ARRAY;
}

static bool is_character(unsigned code)
{
    return code == CODE_UTF8_UNIT || code == CODE_UTF16_UNIT;
}

static bool is_nested(const struct schema_field *field)
{
    return field->code == CODE_OBJECT || (is_array(field->code) && !is_character(field[1].code));
}

/* The elements of an array that lies elsewhere in the payload. */
static struct byte_cursor locate(struct decoding *decoding, unsigned code,
                                 struct byte_cursor *cursor)
{
    uint64_t at = cursor_number(cursor, 2);
    uint64_t bytes = cursor_number(cursor, 2);
    if (code == CODE_RELATIVE_ARRAY && !cursor->has_failed) {
        at += (uint64_t)(cursor->rest.data - decoding->payload.data);
    }
    if (cursor->has_failed || bytes > decoding->steps_left || at + bytes > decoding->payload.size) {
        cursor_fail(cursor);
        return *cursor;
    }
    decoding->steps_left -= bytes;
    decoding->end = MAX(decoding->end, at + bytes);
    return (struct byte_cursor){.rest = {decoding->payload.data + at, bytes}};
}

static bool is_located(unsigned code)
{
    return code == CODE_RELATIVE_ARRAY || code == CODE_ABSOLUTE_ARRAY;
}

static uint64_t read_count(const struct schema_field *array, struct byte_cursor *cursor)
{
    return array->code == CODE_ARRAY ? cursor_number(cursor, 2) : array->count;
}

/* One character, or an array of them, up to a NUL. */
static void read_characters(struct decoding *decoding, const struct schema_field *field,
                            struct byte_cursor *cursor)
{
    bool is_one = is_character(field->code);
    bool is_wide = field[is_one ? 0 : 1].code == CODE_UTF16_UNIT;
    struct text units =
        is_located(field->code)
            ? locate(decoding, field->code, cursor).rest
            : cursor_bytes(cursor, (is_one ? 1 : read_count(field, cursor)) * (is_wide ? 2 : 1));
    if (is_wide) {
        utf16_append(decoding->text, units);
    } else {
        text_append_utf8(decoding->text, units);
    }
    g_string_truncate(decoding->text, strlen(decoding->text->str));
}

/* Its text lasts until the next call. */
static struct value read_plain(struct decoding *decoding, const struct schema_field *field,
                               struct byte_cursor *cursor)
{
    unsigned code = field->code;
    g_string_truncate(decoding->text, 0);
    if (code >= CODE_INT8 && code <= CODE_UINT64) {
        return read_integer(decoding, code, cursor);
    }
    switch (code) {
    case CODE_BOOL:
        return (struct value){VALUE_BOOL,
                              .integer = cursor_number(cursor, decoding->bool_bytes) != 0};
    case CODE_BOOL8:
        return (struct value){VALUE_BOOL, .integer = cursor_number(cursor, 1) != 0};
    case CODE_VARINT:
        return integer_value(cursor_varint(cursor));
    case CODE_VARUINT:
        return unsigned_value(decoding, cursor_varuint(cursor));
    case CODE_FLOAT:
        return read_float(cursor);
    case CODE_DOUBLE:
    case CODE_DECIMAL:
        return (struct value){VALUE_DOUBLE, .real = cursor_double(cursor)};
    case CODE_SYSTEM_TIME:
    case CODE_FILE_TIME:
        read_time(decoding->text, code, cursor);
        break;
    case CODE_GUID:
        read_guid(decoding->text, cursor);
        break;
    case CODE_UTF16_STRING:
        utf16_append(decoding->text, cursor_utf16(cursor));
        break;
    default:
        if (is_array(code) || is_character(code)) {
            read_characters(decoding, field, cursor);
        } else {
            cursor_fail(cursor);
        }
    }
    return text_value(decoding);
}

static void append_plain(GString *out, struct value value)
{
    if (value.type == VALUE_STRING) {
        json_append_string(out, value.string);
    } else {
        render_scalar(out, value.type, value.bits);
    }
}

static void spend(struct decoding *decoding, size_t steps, struct byte_cursor *cursor)
{
    if (steps > decoding->steps_left) {
        cursor_fail(cursor);
    } else {
        decoding->steps_left -= steps;
    }
}

static void append_json(struct decoding *decoding, const struct schema_field *field,
                        struct byte_cursor *cursor, GString *out);

static void append_object(struct decoding *decoding, const struct schema_field *object,
                          struct byte_cursor *cursor, GString *out)
{
    const struct schema_field *member = object + 1;
    g_string_append_c(out, '{');
    for (unsigned i = 0; i < object->count && !cursor->has_failed; i++) {
        g_string_append(out, i > 0 ? "," : "");
        json_append_string(out, text_of(member->name));
        g_string_append_c(out, ':');
        spend(decoding, strlen(member->name) / STEPS_FREE, cursor);
        append_json(decoding, member, cursor, out);
        member += member->size;
    }
    g_string_append_c(out, '}');
}

static void append_array(struct decoding *decoding, const struct schema_field *array,
                         struct byte_cursor *cursor, GString *out)
{
    g_string_append_c(out, '[');
    if (is_located(array->code)) {
        struct byte_cursor elements = locate(decoding, array->code, cursor);
        for (size_t i = 0; elements.rest.size > 0; i++) {
            append_json(decoding, array + 1, &elements, g_string_append(out, i > 0 ? "," : ""));
        }
        if (elements.has_failed) {
            cursor_fail(cursor);
        }
    } else {
        uint64_t count = read_count(array, cursor);
        for (uint64_t i = 0; i < count && !cursor->has_failed; i++) {
            append_json(decoding, array + 1, cursor, g_string_append(out, i > 0 ? "," : ""));
        }
    }
    g_string_append_c(out, ']');
}

static void append_json(struct decoding *decoding, const struct schema_field *field,
                        struct byte_cursor *cursor, GString *out)
{
    spend(decoding, 1, cursor);
    if (decoding->json_bytes + out->len > JSON_BYTES_MAX) {
        cursor_fail(cursor);
    }
    if (!is_nested(field)) {
        append_plain(out, read_plain(decoding, field, cursor));
    } else if (field->code == CODE_OBJECT) {
        append_object(decoding, field, cursor, out);
    } else {
        append_array(decoding, field, cursor, out);
    }
}

static struct text keep(GStringChunk *texts, struct text text)
{
    return (struct text){g_string_chunk_insert_len(texts, text.data, (gssize)text.size), text.size};
}

static struct value read_attribute(struct decoding *decoding, const struct schema_field *field,
                                   struct byte_cursor *cursor, GStringChunk *texts)
{
    spend(decoding, 1, cursor);
    if (is_nested(field)) {
        g_autoptr(GString) json = g_string_new(NULL);
        append_json(decoding, field, cursor, json);
        decoding->json_bytes += json->len;
        return (struct value){VALUE_STRING,
                              .string = keep(texts, (struct text){json->str, json->len})};
    }
    struct value value = read_plain(decoding, field, cursor);
    if (value.type == VALUE_STRING) {
        value.string = keep(texts, value.string);
    }
    return value;
}

/* EventSource.Write() wraps its fields in an object with no name, and a counter in another. */
static const struct schema_field *unwrap(const struct schema *schema)
{
    const struct schema_field *object = &g_array_index(schema->fields, struct schema_field, 0);
    while (object->count == 1 && object[1].code == CODE_OBJECT &&
           (object[1].name[0] == '\0' || strcmp(object[1].name, "Payload") == 0)) {
        object++;
    }
    return object;
}

/* Adds nothing unless the fields take exactly the payload. */
static bool try_reading(const struct schema *schema, struct text payload, size_t bool_bytes,
                        struct attr_list *attrs, GStringChunk *texts)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct decoding decoding = {payload, bool_bytes, STEPS_FREE + STEPS_PER_BYTE * payload.size,
                                .text = text};
    struct byte_cursor cursor = {.rest = payload};
    size_t earlier = attrs->count;
    const struct schema_field *object = unwrap(schema);
    const struct schema_field *member = object + 1;
    for (unsigned i = 0; i < object->count && !cursor.has_failed; i++) {
        attr_list_add(attrs, text_of(member->name[0] != '\0' ? member->name : "value"),
                      read_attribute(&decoding, member, &cursor, texts));
        member += member->size;
    }
    bool is_exact = !cursor.has_failed && (cursor.rest.size == 0 || decoding.end == payload.size);
    attrs->count = is_exact ? attrs->count : earlier;
    return is_exact;
}

void fields_read(const struct schema *schema, struct text payload, struct attr_list *attrs,
                 GStringChunk *texts)
{
    /* A self-describing source writes a bool in one byte, though its metadata says four. */
    if (try_reading(schema, payload, 4, attrs, texts) ||
        try_reading(schema, payload, 1, attrs, texts)) {
        return;
    }
    g_autoptr(GString) hex = g_string_new(NULL);
    for (size_t i = 0; i < MIN(payload.size, HEX_BYTES_MAX); i++) {
        g_string_append_printf(hex, "%02x", (uint8_t)payload.data[i]);
    }
    attr_list_add_text(attrs, "payload", keep(texts, (struct text){hex->str, hex->len}));
    if (payload.size > HEX_BYTES_MAX) {
        attr_list_add(attrs, text_of(FIT_ATTR), (struct value){VALUE_BOOL, .integer = 1});
    }
}
