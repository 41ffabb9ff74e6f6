#include "common/formats/event_reader.h"

#include "common/base/hex.h"
#include "common/base/timestamp.h"
#include "common/base/units.h"
#include "common/formats/decimal.h"

struct event_reader {
    GPtrArray *nested; /* The JSON text of nested attributes. */
    GArray *labels;
    GArray *attrs;
    GArray *frames;
    GArray *stack; /* Names, which become frames or must agree with them. */
    GArray *spans;
    const struct json_node *object; /* The event's own. */
    int64_t now_ns;
    bool has_kind;
    bool has_name;
    bool has_unknown_field;
};

/* Reads a value into `target`. A failure's message is completed by the member's name. */
typedef bool read_function(struct event_reader *reader, const struct json_node *node, void *target,
                           struct error *err);

/* What an object may hold. A table of them ends with an empty one. */
struct member {
    struct text key;
    read_function *read;
    size_t offset; /* Of the target. */
};

#define MEMBER(key, read, offset)                                                                  \
    {                                                                                              \
        {(key), sizeof(key) - 1}, (read), (offset)                                                 \
    }

struct event_reader *event_reader_new(void)
{
    struct event_reader *reader = g_new0(struct event_reader, 1);
    reader->nested = g_ptr_array_new_with_free_func(g_free);
    reader->labels = g_array_new(FALSE, FALSE, sizeof(struct event_label));
    reader->attrs = g_array_new(FALSE, FALSE, sizeof(struct event_attr));
    reader->frames = g_array_new(FALSE, FALSE, sizeof(struct event_frame));
    reader->stack = g_array_new(FALSE, FALSE, sizeof(struct text));
    reader->spans = g_array_new(FALSE, FALSE, sizeof(struct text));
    return reader;
}

void event_reader_free(struct event_reader *reader)
{
    g_ptr_array_unref(reader->nested);
    g_array_unref(reader->labels);
    g_array_unref(reader->attrs);
    g_array_unref(reader->frames);
    g_array_unref(reader->stack);
    g_array_unref(reader->spans);
    g_free(reader);
}

static bool must_be(struct error *err, const char *what)
{
    return error_set(err, ERROR_INVALID, "must be %s", what);
}

static bool blame(struct error *err, struct text key)
{
    return error_prefix(err, "'%.60s'", key.data);
}

/* A string that parsers of C strings see the whole of. */
static bool is_c_string(const struct json_node *node)
{
    return node->type == JSON_STRING && strlen(node->text.data) == node->text.size;
}

/* Keys mostly come in the table's order and spelling, so those from `likely` on are tried first. */
static const struct member *find_member(const struct member *members, const struct member *likely,
                                        struct text key)
{
    for (const struct member *member = likely; member->read != NULL; member++) {
        if (text_equal(member->key, key)) {
            return member;
        }
    }
    for (const struct member *member = members; member->read != NULL; member++) {
        if (member->key.size == key.size && g_ascii_strcasecmp(member->key.data, key.data) == 0) {
            return member;
        }
    }
    return NULL;
}

static bool read_members(struct event_reader *reader, const struct json_node *object,
                         const struct member *members, const char *advice, void *target,
                         struct error *err)
{
    uint32_t seen = 0;
    const struct member *likely = members;
    for (const struct json_node *node = NULL; (node = json_node_next(object, node)) != NULL;) {
        const struct member *member = find_member(members, likely, node->key);
        if (member == NULL) {
            reader->has_unknown_field = object == reader->object;
            return error_set(err, ERROR_INVALID, "unknown field '%.60s'; %s", node->key.data,
                             advice);
        }
        uint32_t bit = UINT32_C(1) << (member - members);
        if ((seen & bit) != 0) {
            return error_set(err, ERROR_INVALID, "'%s' is given twice", member->key.data);
        }
        seen |= bit;
        likely = member + 1;
        if (node->type != JSON_NULL &&
            !member->read(reader, node, (char *)target + member->offset, err)) {
            return blame(err, member->key);
        }
    }
    return true;
}

static bool read_text(struct event_reader *reader G_GNUC_UNUSED, const struct json_node *node,
                      void *target, struct error *err)
{
    *(struct text *)target = node->text;
    return node->type == JSON_STRING || must_be(err, "a string");
}

static bool read_flag(struct event_reader *reader G_GNUC_UNUSED, const struct json_node *node,
                      void *target, struct error *err)
{
    *(bool *)target = node->text.data[0] == 't';
    return node->type == JSON_BOOL || must_be(err, "true or false");
}

static bool read_name(struct event_reader *reader, const struct json_node *node, void *target,
                      struct error *err)
{
    reader->has_name = true;
    return read_text(reader, node, target, err);
}

static bool read_time(struct event_reader *reader, const struct json_node *node, void *target,
                      struct error *err)
{
    if (!is_c_string(node) && (node->type != JSON_NUMBER || node->text.data[0] == '-')) {
        return must_be(err, "a time like \"2026-12-25T10:43:44Z\", or Unix seconds");
    }
    return timestamp_parse(node->text.data, reader->now_ns, target, err);
}

static bool read_kind(struct event_reader *reader, const struct json_node *node, void *target,
                      struct error *err)
{
    reader->has_kind = true;
    for (enum event_kind kind = 0; is_c_string(node) && kind < EVENT_KINDS; kind++) {
        if (g_ascii_strcasecmp(node->text.data, event_kind_name(kind)) == 0) {
            *(enum event_kind *)target = kind;
            return true;
        }
    }
    return must_be(err, "span, mark, counter, sample or loss");
}

static bool read_dur(struct event_reader *reader G_GNUC_UNUSED, const struct json_node *node,
                     void *target, struct error *err)
{
    struct event *event = target;
    event->has_dur = true;
    if (is_c_string(node)) {
        return units_parse_duration(node->text.data, &event->dur_ns, err);
    }
    if (!json_node_integer(node, &event->dur_ns, err)) {
        return err->code == ERROR_INVALID &&
               must_be(err, "integer nanoseconds, or a string with a unit like \"1.5ms\"");
    }
    return event->dur_ns >= 0 || error_set(err, ERROR_INVALID, "must not be negative");
}

static bool read_number(const struct json_node *node, struct value *value, struct error *err)
{
    if (json_node_is_integer(node)) {
        value->type = VALUE_INT;
        return json_node_integer(node, &value->integer, err);
    }
    value->type = VALUE_DOUBLE;
    return json_node_double(node, &value->real, err);
}

static bool read_value(struct event_reader *reader G_GNUC_UNUSED, const struct json_node *node,
                       void *target, struct error *err)
{
    struct value *value = target;
    if (node->type == JSON_STRING && decimal_read_non_finite(node->text, &value->real)) {
        value->type = VALUE_DOUBLE;
        return true;
    }
    return read_number(node, value, err);
}

static bool read_pid(struct event_reader *reader G_GNUC_UNUSED, const struct json_node *node,
                     void *target, struct error *err)
{
    struct event_process *process = target;
    process->has_pid = true;
    return json_node_integer(node, &process->pid, err);
}

static bool read_tid(struct event_reader *reader G_GNUC_UNUSED, const struct json_node *node,
                     void *target, struct error *err)
{
    struct event *event = target;
    event->has_tid = true;
    return json_node_integer(node, &event->tid, err);
}

static bool read_labels(struct event_reader *reader, const struct json_node *object,
                        void *target G_GNUC_UNUSED, struct error *err)
{
    if (object->type != JSON_OBJECT) {
        return must_be(err, "an object like {\"version\":\"1.4\"}");
    }
    for (const struct json_node *node = NULL; (node = json_node_next(object, node)) != NULL;) {
        if (node->type == JSON_ARRAY || node->type == JSON_OBJECT) {
            must_be(err, "a string; a nested value can go in \"attrs\"");
            return blame(err, node->key);
        }
        if (node->type != JSON_NULL) {
            struct event_label label = {node->key, node->text};
            g_array_append_val(reader->labels, label);
        }
    }
    return true;
}

static bool read_attr(struct event_reader *reader, const struct json_node *node,
                      struct value *value, struct error *err)
{
    if (node->type == JSON_NUMBER) {
        if (read_number(node, value, err)) {
            return true;
        }
        return error_set(err, ERROR_LIMIT,
                         "%.40s does not fit a signed 64-bit %s; put it in quotes to keep it",
                         node->text.data, value->type == VALUE_INT ? "integer" : "double");
    }
    if (node->type == JSON_BOOL) {
        *value = (struct value){.type = VALUE_BOOL, .integer = node->text.data[0] == 't'};
    } else if (node->type == JSON_STRING) {
        *value = (struct value){.type = VALUE_STRING, .string = node->text};
    } else {
        GString *json = g_string_new(NULL);
        json_node_append(node, json);
        *value = (struct value){.type = VALUE_STRING, .string = {json->str, json->len}};
        g_ptr_array_add(reader->nested, g_string_free(json, FALSE));
    }
    return true;
}

static bool read_attrs(struct event_reader *reader, const struct json_node *object,
                       void *target G_GNUC_UNUSED, struct error *err)
{
    if (object->type != JSON_OBJECT) {
        return must_be(err, "an object like {\"status\":200}");
    }
    for (const struct json_node *node = NULL; (node = json_node_next(object, node)) != NULL;) {
        if (node->type == JSON_NULL) {
            continue;
        }
        struct event_attr attr = {.key = node->key};
        if (!read_attr(reader, node, &attr.value, err)) {
            return blame(err, node->key);
        }
        g_array_append_val(reader->attrs, attr);
    }
    return true;
}

static bool read_names(const struct json_node *array, GArray *names, struct error *err)
{
    bool is_valid = array->type == JSON_ARRAY;
    for (const struct json_node *node = NULL; (node = json_node_next(array, node)) != NULL;) {
        is_valid &= node->type == JSON_STRING;
        g_array_append_val(names, node->text);
    }
    return is_valid || must_be(err, "an array of strings");
}

static bool read_stack(struct event_reader *reader, const struct json_node *node,
                       void *target G_GNUC_UNUSED, struct error *err)
{
    return read_names(node, reader->stack, err);
}

static bool read_spans(struct event_reader *reader, const struct json_node *node,
                       void *target G_GNUC_UNUSED, struct error *err)
{
    return read_names(node, reader->spans, err);
}

static bool read_trace(struct event_reader *reader G_GNUC_UNUSED, const struct json_node *node,
                       void *target, struct error *err)
{
    struct event *event = target;
    return (node->type == JSON_STRING &&
            hex_read_trace(node->text, &event->trace_high, &event->trace_low)) ||
           must_be(err, "a string of 32 hex digits; other ids can go in \"attrs\"");
}

static bool read_span_id(struct event_reader *reader G_GNUC_UNUSED, const struct json_node *node,
                         void *target, struct error *err)
{
    return (node->type == JSON_STRING && hex_read_id(node->text, target)) ||
           must_be(err, "a string of 16 hex digits; other ids can go in \"attrs\"");
}

static bool read_line_number(struct event_reader *reader G_GNUC_UNUSED,
                             const struct json_node *node, void *target, struct error *err)
{
    int64_t line = 0;
    if (!json_node_integer(node, &line, err) || line < 0 || line > UINT32_MAX) {
        return must_be(err, "an integer from 0 to 4294967295");
    }
    *(uint32_t *)target = (uint32_t)line;
    return true;
}

static bool read_address(struct event_reader *reader G_GNUC_UNUSED, const struct json_node *node,
                         void *target, struct error *err)
{
    const char *text = node->text.data;
    bool is_valid = false;
    if (node->type == JSON_NUMBER) {
        is_valid = g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX, target, NULL);
    } else if (is_c_string(node) && g_ascii_strncasecmp(text, "0x", 2) == 0) {
        is_valid = g_ascii_string_to_unsigned(text + 2, 16, 0, UINT64_MAX, target, NULL);
    }
    return is_valid || must_be(err, "a 64-bit address like \"0x7f3a1c20\"");
}

static const struct member frame_members[] = {
    MEMBER("function", read_text, offsetof(struct event_frame, function)),
    MEMBER("file", read_text, offsetof(struct event_frame, file)),
    MEMBER("line", read_line_number, offsetof(struct event_frame, line)),
    MEMBER("module", read_text, offsetof(struct event_frame, module)),
    MEMBER("build_id", read_text, offsetof(struct event_frame, build_id)),
    MEMBER("address", read_address, offsetof(struct event_frame, address)),
    {{NULL, 0}, NULL, 0},
};

static bool read_frames(struct event_reader *reader, const struct json_node *array,
                        void *target G_GNUC_UNUSED, struct error *err)
{
    static const char form[] = "an array of objects like {\"function\":\"main\",\"line\":12}";
    if (array->type != JSON_ARRAY) {
        return must_be(err, form);
    }
    for (const struct json_node *node = NULL; (node = json_node_next(array, node)) != NULL;) {
        struct event_frame frame = {0};
        if (node->type != JSON_OBJECT) {
            return must_be(err, form);
        }
        if (!read_members(reader, node, frame_members,
                          "a frame has function, file, line, module, build_id and address", &frame,
                          err)) {
            return false;
        }
        g_array_append_val(reader->frames, frame);
    }
    return true;
}

static const struct member event_members[] = {
    MEMBER("time", read_time, offsetof(struct event, time_ns)),
    MEMBER("kind", read_kind, offsetof(struct event, kind)),
    MEMBER("name", read_name, offsetof(struct event, name)),
    MEMBER("category", read_text, offsetof(struct event, category)),
    MEMBER("dur", read_dur, 0),
    MEMBER("value", read_value, offsetof(struct event, value)),
    MEMBER("unit", read_text, offsetof(struct event, unit)),
    MEMBER("host", read_text, offsetof(struct event, process.host)),
    MEMBER("service", read_text, offsetof(struct event, process.service)),
    MEMBER("pid", read_pid, offsetof(struct event, process)),
    MEMBER("tid", read_tid, 0),
    MEMBER("thread", read_text, offsetof(struct event, thread)),
    MEMBER("labels", read_labels, 0),
    MEMBER("attrs", read_attrs, 0),
    MEMBER("stack", read_stack, 0),
    MEMBER("frames", read_frames, 0),
    MEMBER("spans", read_spans, 0),
    MEMBER("trace", read_trace, 0),
    MEMBER("id", read_span_id, offsetof(struct event, id)),
    MEMBER("parent", read_span_id, offsetof(struct event, parent)),
    MEMBER("unfinished", read_flag, offsetof(struct event, unfinished)),
    MEMBER("flight", read_flag, offsetof(struct event, flight)),
    {{NULL, 0}, NULL, 0},
};

/* Either of `stack` and `frames` is enough. Given both, they must tell one story. */
static bool merge_stack(const GArray *stack, GArray *frames, struct error *err)
{
    bool has_frames = frames->len > 0;
    bool agree = !has_frames || stack->len == 0 || stack->len == frames->len;
    for (guint i = 0; agree && i < stack->len; i++) {
        struct event_frame named = {.function = g_array_index(stack, struct text, i)};
        if (!has_frames) {
            g_array_append_val(frames, named);
        }
        struct event_frame *frame = &g_array_index(frames, struct event_frame, i);
        agree = frame->function.size == 0 || text_equal(frame->function, named.function);
        frame->function = named.function;
    }
    return agree || error_set(err, ERROR_INVALID,
                              "'stack' and 'frames' name different functions; give one of them");
}

static void attach_lists(const struct event_reader *reader, struct event *event)
{
    event->process.labels = (const struct event_label *)reader->labels->data;
    event->process.label_count = reader->labels->len;
    event->attrs = (const struct event_attr *)reader->attrs->data;
    event->attr_count = reader->attrs->len;
    event->frames = (const struct event_frame *)reader->frames->data;
    event->frame_count = reader->frames->len;
    event->spans = (const struct text *)reader->spans->data;
    event->span_count = reader->spans->len;
}

static enum event_kind implied_kind(const struct event *event)
{
    if (event->has_dur) {
        return EVENT_SPAN;
    }
    return event->value.type != VALUE_NONE ? EVENT_COUNTER : EVENT_MARK;
}

static void reset(struct event_reader *reader, int64_t now_ns)
{
    g_ptr_array_set_size(reader->nested, 0);
    g_array_set_size(reader->labels, 0);
    g_array_set_size(reader->attrs, 0);
    g_array_set_size(reader->frames, 0);
    g_array_set_size(reader->stack, 0);
    g_array_set_size(reader->spans, 0);
    reader->now_ns = now_ns;
    reader->has_kind = false;
    reader->has_name = false;
    reader->has_unknown_field = false;
}

bool event_reader_read(struct event_reader *reader, const struct json_node *object, int64_t now_ns,
                       struct event *event, struct error *err)
{
    reset(reader, now_ns);
    reader->object = object;
    *event = (struct event){.time_ns = reader->now_ns};
    if (!read_members(reader, object, event_members, "put fields of your own inside \"attrs\"",
                      event, err) ||
        !merge_stack(reader->stack, reader->frames, err)) {
        return false;
    }
    if (!reader->has_name) {
        return error_set(err, ERROR_INVALID, "an event needs a 'name'");
    }
    if (!reader->has_kind) {
        event->kind = implied_kind(event);
    }
    attach_lists(reader, event);
    return true;
}

bool event_reader_met_unknown_field(const struct event_reader *reader)
{
    return reader->has_unknown_field;
}

bool event_reader_check_kind(const struct event *event, struct error *err)
{
    if (event->kind == EVENT_SPAN && !event->has_dur) {
        return error_set(err, ERROR_INVALID, "a span needs a 'dur', like \"dur\":\"1.5ms\"");
    }
    if (event->kind == EVENT_COUNTER && event->value.type == VALUE_NONE) {
        return error_set(err, ERROR_INVALID, "a counter needs a 'value'");
    }
    if (event->kind == EVENT_LOSS && (event->value.type != VALUE_INT || event->value.integer < 0)) {
        return error_set(err, ERROR_INVALID,
                         "a loss needs a 'value', the integer count of lost events, 0 or more");
    }
    return true;
}

bool event_reader_knows(struct text key)
{
    g_autofree char *ended = g_strndup(key.data, key.size);
    return find_member(event_members, event_members, text_of(ended)) != NULL;
}
