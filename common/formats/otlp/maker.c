#include "common/formats/otlp/maker.h"

#include "common/formats/decimal.h"
#include "common/formats/otlp/values.h"
#include "proto/batch_builder.h"

enum {
    /* Of a resource with a scope. Every event repeats them, and needs room of its own. */
    ORIGIN_BYTES_MAX = 128 << 10,
    LABELS_MAX = 1024,
};

void otlp_maker_init(struct otlp_maker *maker, const struct event_sink *sink, int64_t now_ns)
{
    *maker = (struct otlp_maker){
        .sink = sink,
        .now_ns = now_ns,
        .labels = g_array_new(FALSE, FALSE, sizeof(struct event_label)),
        .resource_text = arena_new(SIZE_MAX),
        .scope_text = arena_new(SIZE_MAX),
        .event_text = arena_new(SIZE_MAX),
        .json = g_string_new(NULL),
    };
    sink->skips->record = "record";
}

void otlp_maker_clear(struct otlp_maker *maker)
{
    g_array_unref(maker->labels);
    g_free(maker->attrs.items);
    arena_free(maker->resource_text);
    arena_free(maker->scope_text);
    arena_free(maker->event_text);
    g_string_free(maker->json, TRUE);
}

static struct text keep(struct arena *arena, const GString *text)
{
    return (struct text){memcpy(arena_alloc(arena, text->len), text->str, text->len), text->len};
}

struct text otlp_keep_json(struct otlp_maker *maker)
{
    return keep(maker->event_text, maker->json);
}

static inline struct value read_value(struct otlp_maker *maker, struct arena *arena,
                                      const Tailrace__Otlp__Value *source)
{
    struct value value = otlp_value(source, maker->json);
    if (maker->json->len > 0) {
        value.string = keep(arena, maker->json);
    }
    return value;
}

/* Resources and scopes. */

static struct text read_label(struct otlp_maker *maker, const Tailrace__Otlp__Value *source)
{
    struct value value = read_value(maker, maker->resource_text, source);
    if (value.type == VALUE_STRING || value.type == VALUE_NONE) {
        return value.type == VALUE_STRING ? value.string : text_of("");
    }
    otlp_append_json(source, maker->json);
    return keep(maker->resource_text, maker->json);
}

void otlp_set_resource(struct otlp_maker *maker, const Tailrace__Otlp__Resource *resource)
{
    struct event_process *process = &maker->origin.process;
    *process = (struct event_process){.serial = process->serial + 1};
    arena_reset(maker->resource_text);
    g_array_set_size(maker->labels, 0);
    for (size_t i = 0; resource != NULL && i < resource->n_attributes; i++) {
        struct event_label label = {protobuf_text(resource->attributes[i]->key),
                                    read_label(maker, resource->attributes[i]->value)};
        if (text_is(label.key, "service.name")) {
            process->service = label.value;
        } else if (text_is(label.key, "host.name")) {
            process->host = label.value;
        } else if (text_is(label.key, "process.pid") &&
                   decimal_read_integer(label.value, &process->pid)) {
            process->has_pid = true;
        } else if (maker->labels->len <= LABELS_MAX) {
            label.key = text_is(label.key, "service.version") ? text_of("version") : label.key;
            g_array_append_val(maker->labels, label);
        }
    }
    process->labels = (const struct event_label *)maker->labels->data;
    process->label_count = maker->labels->len;
}

void otlp_set_scope(struct otlp_maker *maker, const Tailrace__Otlp__Scope *scope)
{
    arena_reset(maker->scope_text);
    maker->attrs.count = 0;
    maker->origin.category = scope != NULL ? protobuf_text(scope->name) : text_of("");
    for (size_t i = 0; scope != NULL && i < scope->n_attributes; i++) {
        const Tailrace__Otlp__Attribute *attribute = scope->attributes[i];
        struct value value = read_value(maker, maker->scope_text, attribute->value);
        GString *key = g_string_assign(maker->json, "otel.scope.");
        text_append_utf8(key, protobuf_text(attribute->key));
        if (value.type != VALUE_NONE) {
            attr_list_add(&maker->attrs, keep(maker->scope_text, key), value);
        }
    }
    maker->scope_attr_count = maker->attrs.count;
    attr_list_lend(&maker->attrs, &maker->origin);
    maker->is_origin_too_large =
        maker->labels->len > LABELS_MAX || batch_event_bytes(&maker->origin) > ORIGIN_BYTES_MAX;
}

/* Events. */

static void add_attribute(struct otlp_maker *maker, struct event *event,
                          const Tailrace__Otlp__Attribute *attribute)
{
    struct text key = protobuf_text(attribute->key);
    const Tailrace__Otlp__Value *source = attribute->value;
    Tailrace__Otlp__Value__TypeCase type = otlp_value_type(source);
    /* Nearly all are of these two types. */
    if (type == TAILRACE__OTLP__VALUE__TYPE_STRING_VALUE) {
        struct text text = protobuf_text(source->string_value);
        attr_list_add(&maker->attrs, key, (struct value){VALUE_STRING, .string = text});
        event->thread = text_is(key, "thread.name") ? text : event->thread;
    } else if (type == TAILRACE__OTLP__VALUE__TYPE_INT_VALUE) {
        attr_list_add(&maker->attrs, key, (struct value){VALUE_INT, .integer = source->int_value});
        if (text_is(key, "thread.id")) {
            event->has_tid = true;
            event->tid = source->int_value;
        }
    } else if (type != TAILRACE__OTLP__VALUE__TYPE__NOT_SET) {
        attr_list_add(&maker->attrs, key, read_value(maker, maker->event_text, source));
    }
}

void otlp_begin(struct otlp_maker *maker, struct event *event, enum event_kind kind,
                Tailrace__Otlp__Attribute *const *attributes, size_t count)
{
    arena_reset(maker->event_text);
    maker->attrs.count = maker->scope_attr_count;
    *event = maker->origin;
    event->kind = kind;
    for (size_t i = 0; i < count; i++) {
        add_attribute(maker, event, attributes[i]);
    }
}

bool otlp_give(struct otlp_maker *maker, struct event *event, struct error *err)
{
    attr_list_lend(&maker->attrs, event);
    return sink_add(maker->sink, event, err);
}

bool otlp_skips(const struct otlp_maker *maker, const char *cause)
{
    if (maker->is_origin_too_large) {
        cause = "records whose resource and scope are past the limit of 128KiB or 1024 attributes";
    }
    return cause != NULL && sink_skip(maker->sink, cause, maker->number);
}

static uint64_t read_big_endian(const uint8_t *bytes)
{
    uint64_t bits = 0;
    memcpy(&bits, bytes, sizeof bits);
    return GUINT64_FROM_BE(bits);
}

bool otlp_read_trace_id(ProtobufCBinaryData bytes, struct event *event)
{
    bool is_whole = bytes.len == 2 * sizeof(uint64_t);
    event->trace_high = is_whole ? read_big_endian(bytes.data) : 0;
    event->trace_low = is_whole ? read_big_endian(bytes.data + sizeof(uint64_t)) : 0;
    return is_whole || bytes.len == 0;
}

bool otlp_read_span_id(ProtobufCBinaryData bytes, uint64_t *id)
{
    *id = bytes.len == sizeof *id ? read_big_endian(bytes.data) : 0;
    return bytes.len == sizeof *id || bytes.len == 0;
}
