/* What the readers of the three signals share: the event being made, and its resource and scope. */
#ifndef COMMON_FORMATS_OTLP_MAKER_H
#define COMMON_FORMATS_OTLP_MAKER_H

#include "common/formats/attr_list.h"
#include "common/formats/protobuf/fields.h"
#include "common/formats/sink.h"
#include "proto/otlp.pb-c.h"

struct otlp_maker {
    const struct event_sink *sink;
    int64_t now_ns;
    uint64_t number; /* Of the span, log or metric, from 1. */

    struct event origin; /* Has what the resource and the scope say. */
    bool is_origin_too_large;
    GArray *labels;
    struct attr_list attrs; /* Those of the scope, then the event's own. */
    size_t scope_attr_count;

    /* For text that the messages do not hold as it is. */
    struct arena *resource_text;
    struct arena *scope_text;
    struct arena *event_text;
    GString *json;
};

void otlp_maker_init(struct otlp_maker *maker, const struct event_sink *sink, int64_t now_ns);
void otlp_maker_clear(struct otlp_maker *maker);

/* Each borrows its message, which may be NULL, until the next call. */
void otlp_set_resource(struct otlp_maker *maker, const Tailrace__Otlp__Resource *resource);
void otlp_set_scope(struct otlp_maker *maker, const Tailrace__Otlp__Scope *scope);

/* Starts an event with those attributes. */
void otlp_begin(struct otlp_maker *maker, struct event *event, enum event_kind kind,
                Tailrace__Otlp__Attribute *const *attributes, size_t count);
/* Keeps `maker->json` for as long as the event. */
struct text otlp_keep_json(struct otlp_maker *maker);
bool otlp_give(struct otlp_maker *maker, struct event *event, struct error *err);
/* Says why a record makes no event, unless `cause` is NULL and the origin is fine. */
bool otlp_skips(const struct otlp_maker *maker, const char *cause);

/* Each fails on a wrong size. An empty id is none. */
bool otlp_read_trace_id(ProtobufCBinaryData bytes, struct event *event);
bool otlp_read_span_id(ProtobufCBinaryData bytes, uint64_t *id);

/* Takes one Span, Log or Metric. */
typedef bool otlp_record_reader(struct otlp_maker *maker, const ProtobufCMessage *record,
                                struct error *err);
otlp_record_reader otlp_read_span;
otlp_record_reader otlp_read_log;
otlp_record_reader otlp_read_metric;

#endif
