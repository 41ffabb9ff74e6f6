/* POST /push.v1.PusherService/Push: series of pprof profiles, in protobuf or its JSON. */
#include "common/formats/pyroscope/reader.h"

#include "common/formats/pprof/reader.h"
#include "common/formats/protobuf/json.h"
#include "common/formats/protobuf/wire.h"
#include "common/formats/pyroscope/series.h"
#include "proto/pyroscope.pb-c.h"

#include <inttypes.h>

enum {
    DECODED_BYTES_MAX = 128 << 20
};

struct push {
    const struct event_sink *sink;
    struct read_options options;
    uint64_t series_count;
    size_t unpacked_bytes;
};

static bool read_series(void *context, const ProtobufCMessage *message, struct error *err)
{
    struct push *push = context;
    const Tailrace__Pyroscope__Series *source = (const Tailrace__Pyroscope__Series *)message;
    struct pyroscope_series series;
    pyroscope_series_init(&series, ++push->series_count, push->sink);
    struct event_sink sink = {pyroscope_series_add, &series, push->sink->skips};
    bool is_read = true;
    for (size_t i = 0; is_read && i < source->n_labels; i++) {
        is_read = pyroscope_series_label(&series, protobuf_text(source->labels[i]->name),
                                         protobuf_text(source->labels[i]->value), err);
    }
    for (size_t i = 0; is_read && i < source->n_samples; i++) {
        is_read = pyroscope_read_upload(pprof_read, protobuf_text(source->samples[i]->raw_profile),
                                        &push->options, &sink, &push->unpacked_bytes, err);
    }
    pyroscope_series_clear(&series);
    return is_read || error_prefix(err, "series %" PRIu64, push->series_count);
}

static bool read_protobuf(struct push *push, struct text body, struct error *err)
{
    struct arena *arena = arena_new(DECODED_BYTES_MAX);
    const Tailrace__Pyroscope__Push *message =
        protobuf_read_wire(arena, &tailrace__pyroscope__push__descriptor, body, body.data, err);
    bool is_read = message != NULL;
    for (size_t i = 0; is_read && i < message->n_series; i++) {
        is_read = read_series(push, &message->series[i]->base, err);
    }
    arena_free(arena);
    return is_read;
}

bool pyroscope_read_push(struct text body, bool is_json, int64_t now_ns,
                         const struct event_sink *sink, struct error *err)
{
    struct push push = {sink, .options.at_ns = now_ns};
    if (!is_json) {
        return read_protobuf(&push, body, err);
    }
    struct protobuf_json form = {
        .descriptor = &tailrace__pyroscope__push__descriptor,
        .part_bytes_max = DECODED_BYTES_MAX,
        .base64_fields = (const char *const[]){"raw_profile", NULL},
        .id_fields = (const char *const[]){NULL},
        .take_part = read_series,
        .context = &push,
    };
    struct source source = source_of(body);
    return protobuf_read_json(&source, &form, err);
}
