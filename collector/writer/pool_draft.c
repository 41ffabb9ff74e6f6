#include "collector/writer/pool_draft.h"

enum {
    UNIT_BYTES_MAX = 64,
    /* So that one long text leaves room for the attributes after it. */
    STRING_BYTES_MAX = 2048,
};

void draft_start(struct draft *draft, enum pool_type type, uint32_t site, int64_t time_ns)
{
    draft->record = (struct pool_record){.bytes = (uint16_t)pool_fixed_bytes(type),
                                         .type = (uint8_t)type,
                                         .site = site,
                                         .ticks = (uint64_t)time_ns};
}

static void put_bytes(struct draft *draft, struct text bytes)
{
    if (bytes.size > 0) {
        memcpy(draft->bytes + draft->record.bytes, bytes.data, bytes.size);
        draft->record.bytes += bytes.size;
    }
}

static void put_field(struct draft *draft, enum pool_tag tag, struct text key, struct text value)
{
    struct pool_field field = {(uint8_t)tag, (uint8_t)key.size, (uint16_t)value.size};
    put_bytes(draft, (struct text){(const char *)&field, sizeof field});
    put_bytes(draft, key);
    put_bytes(draft, value);
}

void draft_field(struct draft *draft, enum pool_tag tag, const void *value, size_t bytes)
{
    put_field(draft, tag, text_of(NULL), (struct text){value, bytes});
}

void draft_text(struct draft *draft, enum pool_tag tag, const char *text)
{
    draft_field(draft, tag, text, strlen(text));
}

static struct text cut(struct draft *draft, struct text text, size_t bytes_max)
{
    if (text.size <= bytes_max) {
        return text;
    }
    draft->record.flags |= POOL_FLAG_TRUNCATED;
    return text_cut(text, bytes_max);
}

static void put_attr(struct draft *draft, const struct event_attr *attr, size_t bytes_max)
{
    static const enum pool_tag tags[VALUE_TYPES] = {[VALUE_INT] = POOL_FIELD_INT,
                                                    [VALUE_DOUBLE] = POOL_FIELD_DOUBLE,
                                                    [VALUE_BOOL] = POOL_FIELD_BOOL,
                                                    [VALUE_STRING] = POOL_FIELD_STRING};
    struct text key = cut(draft, attr->key, UINT8_MAX);
    struct text value = {(const char *)&attr->value.bits, sizeof attr->value.bits};
    size_t used = draft->record.bytes + sizeof(struct pool_field) + key.size;
    if (used + value.size > bytes_max) {
        draft->record.flags |= POOL_FLAG_TRUNCATED;
        return;
    }
    if (attr->value.type == VALUE_STRING) {
        value = cut(draft, attr->value.string, MIN(bytes_max - used, STRING_BYTES_MAX));
    }
    put_field(draft, tags[attr->value.type], key, value);
}

static void put_measure(struct draft *draft, const struct event *event)
{
    if (event->kind == EVENT_SPAN) {
        draft->record.value = draft->record.ticks + (uint64_t)event->dur_ns;
    } else if (event->kind != EVENT_MARK) {
        draft->record.value = event->value.bits;
        draft->record.flags |= event->value.type == VALUE_DOUBLE ? POOL_FLAG_DOUBLE : 0;
    }
    if (event->unit.size > 0) {
        put_field(draft, POOL_FIELD_UNIT, text_of(NULL), cut(draft, event->unit, UNIT_BYTES_MAX));
    }
    if (event->kind == EVENT_SAMPLE && event->has_dur) {
        draft_field(draft, POOL_FIELD_DURATION, &event->dur_ns, sizeof event->dur_ns);
    }
}

void draft_event(struct draft *draft, const struct event *event, size_t frame_count)
{
    static const enum pool_type types[EVENT_KINDS] = {[EVENT_SPAN] = POOL_SPAN,
                                                      [EVENT_MARK] = POOL_MARK,
                                                      [EVENT_COUNTER] = POOL_COUNTER,
                                                      [EVENT_SAMPLE] = POOL_SAMPLE};
    /* What has a stack has a profiler's name, and so this much always fits. */
    size_t name_bytes_max = frame_count > 0 ? POOL_CATEGORY_BYTES_MAX : POOL_NAME_BYTES_MAX;
    draft_start(draft, types[event->kind], 0, event->time_ns);
    put_field(draft, POOL_FIELD_NAME, cut(draft, event->category, POOL_CATEGORY_BYTES_MAX),
              cut(draft, event->name, name_bytes_max));
    put_measure(draft, event);
    if ((event->trace_high | event->trace_low | event->id | event->parent) != 0) {
        struct pool_ids ids = {event->trace_high, event->trace_low, event->id, event->parent, 0};
        draft_field(draft, POOL_FIELD_IDS, &ids, sizeof ids);
        draft->record.flags |= POOL_FLAG_TRACED;
    }
    size_t stack_bytes = sizeof(struct pool_field) + frame_count * sizeof(uint64_t);
    for (size_t i = 0; i < event->attr_count; i++) {
        put_attr(draft, &event->attrs[i], POOL_RECORD_BYTES_MAX - stack_bytes);
    }
}
