#include "common/formats/otlp/values.h"

#include "common/base/json.h"
#include "common/formats/protobuf/fields.h"
#include "common/formats/render.h"

static void append_base64(ProtobufCBinaryData bytes, GString *out)
{
    g_autofree char *text = g_base64_encode(bytes.data, bytes.len);
    g_string_append(out, text);
}

void otlp_append_map(Tailrace__Otlp__Attribute *const *attributes, size_t count, GString *out)
{
    g_string_append_c(out, '{');
    for (size_t i = 0; i < count; i++) {
        json_append_string(g_string_append(out, i > 0 ? "," : ""),
                           protobuf_text(attributes[i]->key));
        otlp_append_json(attributes[i]->value, g_string_append_c(out, ':'));
    }
    g_string_append_c(out, '}');
}

static void append_list(const Tailrace__Otlp__List *list, GString *out)
{
    g_string_append_c(out, '[');
    for (size_t i = 0; i < list->n_values; i++) {
        otlp_append_json(list->values[i], g_string_append(out, i > 0 ? "," : ""));
    }
    g_string_append_c(out, ']');
}

/* The decoders bound the nesting. */
void otlp_append_json(const Tailrace__Otlp__Value *value, GString *out)
{
    switch (otlp_value_type(value)) {
    case TAILRACE__OTLP__VALUE__TYPE_STRING_VALUE:
        json_append_string(out, protobuf_text(value->string_value));
        break;
    case TAILRACE__OTLP__VALUE__TYPE_BOOL_VALUE:
        render_scalar(out, VALUE_BOOL, value->bool_value);
        break;
    case TAILRACE__OTLP__VALUE__TYPE_INT_VALUE:
        json_append_int(out, value->int_value);
        break;
    case TAILRACE__OTLP__VALUE__TYPE_DOUBLE_VALUE:
        json_append_double(out, value->double_value);
        break;
    case TAILRACE__OTLP__VALUE__TYPE_ARRAY_VALUE:
        append_list(value->array_value, out);
        break;
    case TAILRACE__OTLP__VALUE__TYPE_KVLIST_VALUE:
        otlp_append_map(value->kvlist_value->values, value->kvlist_value->n_values, out);
        break;
    case TAILRACE__OTLP__VALUE__TYPE_BYTES_VALUE:
        append_base64(value->bytes_value, g_string_append_c(out, '"'));
        g_string_append_c(out, '"');
        break;
    default:
        g_string_append(out, "null");
    }
}

struct value otlp_value(const Tailrace__Otlp__Value *value, GString *text)
{
    if (text->len > 0) {
        g_string_truncate(text, 0);
    }
    switch (otlp_value_type(value)) {
    case TAILRACE__OTLP__VALUE__TYPE_STRING_VALUE:
        return (struct value){VALUE_STRING, .string = protobuf_text(value->string_value)};
    case TAILRACE__OTLP__VALUE__TYPE_BOOL_VALUE:
        return (struct value){VALUE_BOOL, .integer = value->bool_value};
    case TAILRACE__OTLP__VALUE__TYPE_INT_VALUE:
        return (struct value){VALUE_INT, .integer = value->int_value};
    case TAILRACE__OTLP__VALUE__TYPE_DOUBLE_VALUE:
        return (struct value){VALUE_DOUBLE, .real = value->double_value};
    case TAILRACE__OTLP__VALUE__TYPE_ARRAY_VALUE:
    case TAILRACE__OTLP__VALUE__TYPE_KVLIST_VALUE:
        otlp_append_json(value, text);
        break;
    case TAILRACE__OTLP__VALUE__TYPE_BYTES_VALUE:
        append_base64(value->bytes_value, text);
        break;
    default:
        return (struct value){.type = VALUE_NONE};
    }
    return (struct value){VALUE_STRING, .string = {text->str, text->len}};
}
