#include "common/formats/otlp/reader.h"

#include "common/formats/otlp/maker.h"
#include "common/formats/protobuf/json.h"
#include "common/formats/protobuf/wire.h"

enum {
    DECODED_BYTES_MAX = 512 << 20
};

/* The numbers of the fields that all signals have alike. */
enum {
    REQUEST_GROUPS = 1,
    GROUP_RESOURCE = 1,
    GROUP_LISTS = 2,
    GROUP_OLD_LISTS = 1000,
    LIST_SCOPE = 1,
    LIST_RECORDS = 2,
};

static const struct {
    const ProtobufCMessageDescriptor *request;
    const ProtobufCMessageDescriptor *group;
    otlp_record_reader *read;
} signals[] = {
    [OTLP_TRACES] = {&tailrace__otlp__traces__descriptor, &tailrace__otlp__span_group__descriptor,
                     otlp_read_span},
    [OTLP_LOGS] = {&tailrace__otlp__logs__descriptor, &tailrace__otlp__log_group__descriptor,
                   otlp_read_log},
    [OTLP_METRICS] = {&tailrace__otlp__metrics__descriptor,
                      &tailrace__otlp__metric_group__descriptor, otlp_read_metric},
};

static bool read_lists(struct otlp_maker *maker, struct protobuf_list lists,
                       otlp_record_reader *read, struct error *err)
{
    for (size_t list = 0; list < lists.count; list++) {
        otlp_set_scope(maker, protobuf_child(lists.items[list], LIST_SCOPE));
        struct protobuf_list records = protobuf_list(lists.items[list], LIST_RECORDS);
        for (size_t i = 0; i < records.count; i++) {
            maker->number++;
            if (!read(maker, records.items[i], err)) {
                return false;
            }
        }
    }
    return true;
}

static bool read_group(void *maker, const ProtobufCMessage *group, struct error *err)
{
    enum otlp_signal signal = OTLP_TRACES;
    while (signals[signal].group != group->descriptor) {
        signal++;
    }
    otlp_set_resource(maker, protobuf_child(group, GROUP_RESOURCE));
    return read_lists(maker, protobuf_list(group, GROUP_LISTS), signals[signal].read, err) &&
           read_lists(maker, protobuf_list(group, GROUP_OLD_LISTS), signals[signal].read, err);
}

bool otlp_read_json(struct source *source, const struct read_options *options,
                    const struct event_sink *sink, struct error *err)
{
    struct otlp_maker maker;
    otlp_maker_init(&maker, sink, options->at_ns);
    struct protobuf_json form = {
        .descriptor = &tailrace__otlp__document__descriptor,
        .part_bytes_max = DECODED_BYTES_MAX,
        .base64_fields = (const char *const[]){"bytes_value", NULL},
        .id_fields = (const char *const[]){"trace_id", "span_id", "parent_span_id", NULL},
        .take_part = read_group,
        .context = &maker,
    };
    bool is_read = protobuf_read_json(source, &form, err);
    otlp_maker_clear(&maker);
    return is_read;
}

bool otlp_is_request_key(struct text key)
{
    return protobuf_json_field(&tailrace__otlp__document__descriptor, key) != NULL;
}

bool otlp_read_protobuf(enum otlp_signal signal, struct text request, int64_t now_ns,
                        const struct event_sink *sink, struct error *err)
{
    struct otlp_maker maker;
    otlp_maker_init(&maker, sink, now_ns);
    struct arena *arena = arena_new(DECODED_BYTES_MAX);
    const ProtobufCMessage *message =
        protobuf_read_wire(arena, signals[signal].request, request, request.data, err);
    bool is_read = message != NULL;
    struct protobuf_list groups =
        is_read ? protobuf_list(message, REQUEST_GROUPS) : (struct protobuf_list){0};
    for (size_t i = 0; is_read && i < groups.count; i++) {
        is_read = read_group(&maker, groups.items[i], err);
    }
    arena_free(arena);
    otlp_maker_clear(&maker);
    return is_read;
}
