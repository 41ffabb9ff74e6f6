/* A log record becomes a mark. */
#include "common/formats/otlp/maker.h"
#include "common/formats/otlp/values.h"

enum {
    STEPS_IN_LEVEL = 4,
};

static struct text level_of(const Tailrace__Otlp__Log *log)
{
    static const char *const levels[] = {"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"};
    unsigned level = ((unsigned)log->severity_number - 1) / STEPS_IN_LEVEL;
    if (log->severity_text.len > 0 || level >= G_N_ELEMENTS(levels)) {
        return protobuf_text(log->severity_text);
    }
    return text_of(levels[level]);
}

static void add_body(struct otlp_maker *maker, const Tailrace__Otlp__Log *log)
{
    struct value body = otlp_value(log->body, maker->json);
    if (maker->json->len > 0) {
        body.string = otlp_keep_json(maker);
    }
    if (body.type != VALUE_NONE) {
        attr_list_add(&maker->attrs, text_of("otel.body"), body);
    }
}

bool otlp_read_log(struct otlp_maker *maker, const ProtobufCMessage *record, struct error *err)
{
    const Tailrace__Otlp__Log *log = (const Tailrace__Otlp__Log *)record;
    uint64_t time_ns = log->time_unix_nano > 0 ? log->time_unix_nano : log->observed_time_unix_nano;
    if (otlp_skips(maker, time_ns > INT64_MAX ? "logs with a time past the year 2262" : NULL)) {
        return true;
    }
    struct event mark;
    otlp_begin(maker, &mark, EVENT_MARK, log->attributes, log->n_attributes);
    mark.time_ns = time_ns > 0 ? (int64_t)time_ns : maker->now_ns;
    /* OTLP says that a log with a wrong id belongs to no trace. */
    (void)otlp_read_trace_id(log->trace_id, &mark);
    (void)otlp_read_span_id(log->span_id, &mark.parent);
    /* Not its message: with a name for each event, a segment has no summaries, and its dictionary
     * is as large as itself. */
    mark.name = log->event_name.len > 0 ? protobuf_text(log->event_name) : text_of("log");
    add_body(maker, log);
    attr_list_add_text(&maker->attrs, "otel.severity", level_of(log));
    attr_list_add_int(&maker->attrs, "otel.severity_number", log->severity_number);
    attr_list_add_int(&maker->attrs, "otel.dropped_attributes", log->dropped_attributes_count);
    return otlp_give(maker, &mark, err);
}
