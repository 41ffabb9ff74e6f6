#include "common/formats/otlp/reader.h"

#include "common/formats/otlp/maker.h"
#include "common/formats/protobuf/json.h"
#include "common/formats/protobuf/wire.h"

enum {
    DECODED_BYTES_MAX = 512 << 20
};

/* The numbers of the fields that all signals have alike. */
enum {
    GROUP_RESOURCE = 1,
    GROUP_LISTS = 2,
    GROUP_OLD_LISTS = 1000,
    LIST_SCOPE = 1,
    LIST_RECORDS = 2,
};

static const struct signal {
    const ProtobufCMessageDescriptor *group; /* In JSON. */
    const ProtobufCMessageDescriptor *record;
    otlp_record_reader *read;
} signals[] = {
    [OTLP_TRACES] = {&tailrace__otlp__span_group__descriptor, &tailrace__otlp__span__descriptor,
                     otlp_read_span},
    [OTLP_LOGS] = {&tailrace__otlp__log_group__descriptor, &tailrace__otlp__log__descriptor,
                   otlp_read_log},
    [OTLP_METRICS] = {&tailrace__otlp__metric_group__descriptor,
                      &tailrace__otlp__metric__descriptor, otlp_read_metric},
};

struct reading {
    struct otlp_maker maker;
    const struct signal *signal;
    /* For protobuf; NULL for JSON, whose records are decoded already. */
    struct arena *record_arena;
    const char *request;
};

static bool read_packed_records(struct reading *reading, const Tailrace__Otlp__Request__List *list,
                                struct error *err)
{
    for (size_t i = 0; i < list->n_records; i++) {
        arena_reset(reading->record_arena);
        const ProtobufCMessage *record =
            protobuf_read_wire(reading->record_arena, reading->signal->record,
                               protobuf_text(list->records[i]), reading->request, err);
        reading->maker.number++;
        if (record == NULL || !reading->signal->read(&reading->maker, record, err)) {
            return false;
        }
    }
    return true;
}

static bool read_list(struct reading *reading, const ProtobufCMessage *list, struct error *err)
{
    otlp_set_scope(&reading->maker, protobuf_child(list, LIST_SCOPE));
    if (reading->record_arena != NULL) {
        return read_packed_records(reading, (const Tailrace__Otlp__Request__List *)list, err);
    }
    struct protobuf_list records = protobuf_list(list, LIST_RECORDS);
    for (size_t i = 0; i < records.count; i++) {
        reading->maker.number++;
        if (!reading->signal->read(&reading->maker, records.items[i], err)) {
            return false;
        }
    }
    return true;
}

static bool read_lists(struct reading *reading, struct protobuf_list lists, struct error *err)
{
    for (size_t i = 0; i < lists.count; i++) {
        if (!read_list(reading, lists.items[i], err)) {
            return false;
        }
    }
    return true;
}

static bool read_group(struct reading *reading, const ProtobufCMessage *group, struct error *err)
{
    otlp_set_resource(&reading->maker, protobuf_child(group, GROUP_RESOURCE));
    return read_lists(reading, protobuf_list(group, GROUP_LISTS), err) &&
           read_lists(reading, protobuf_list(group, GROUP_OLD_LISTS), err);
}

static bool read_json_group(void *context, const ProtobufCMessage *group, struct error *err)
{
    struct reading *reading = context;
    reading->signal = signals;
    while (reading->signal->group != group->descriptor) {
        reading->signal++;
    }
    return read_group(reading, group, err);
}

bool otlp_read_json(struct source *source, const struct read_options *options,
                    const struct event_sink *sink, struct error *err)
{
    struct reading reading = {0};
    otlp_maker_init(&reading.maker, sink, options->at_ns);
    struct protobuf_json form = {
        .descriptor = &tailrace__otlp__document__descriptor,
        .part_bytes_max = DECODED_BYTES_MAX,
        .base64_fields = (const char *const[]){"bytes_value", NULL},
        .id_fields = (const char *const[]){"trace_id", "span_id", "parent_span_id", NULL},
        .take_part = read_json_group,
        .context = &reading,
    };
    bool is_read = protobuf_read_json(source, &form, err);
    otlp_maker_clear(&reading.maker);
    return is_read;
}

bool otlp_is_request_key(struct text key)
{
    return protobuf_json_field(&tailrace__otlp__document__descriptor, key) != NULL;
}

bool otlp_read_protobuf(enum otlp_signal signal, struct text request, int64_t now_ns,
                        const struct event_sink *sink, struct error *err)
{
    struct reading reading = {
        .signal = &signals[signal],
        .record_arena = arena_new(DECODED_BYTES_MAX),
        .request = request.data,
    };
    otlp_maker_init(&reading.maker, sink, now_ns);
    struct arena *arena = arena_new(DECODED_BYTES_MAX);
    const Tailrace__Otlp__Request *message =
        protobuf_read_wire(arena, &tailrace__otlp__request__descriptor, request, request.data, err);
    bool is_read = message != NULL;
    for (size_t i = 0; is_read && i < message->n_groups; i++) {
        is_read = read_group(&reading, &message->groups[i]->base, err);
    }
    arena_free(arena);
    arena_free(reading.record_arena);
    otlp_maker_clear(&reading.maker);
    return is_read;
}
