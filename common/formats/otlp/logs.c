/* A log record becomes a mark. */
#include "common/formats/otlp/maker.h"
#include "common/formats/otlp/values.h"

enum {
    NAME_BYTES_MAX = 256,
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

static struct text first_line(struct text text)
{
    text = text_cut(text, NAME_BYTES_MAX);
    const char *end = text.size > 0 ? memchr(text.data, '\n', text.size) : NULL;
    return end == NULL ? text : text_trim((struct text){text.data, (size_t)(end - text.data)});
}

/* The name is what a list of events shows, so a short message is the name itself. */
static void name_mark(struct otlp_maker *maker, const Tailrace__Otlp__Log *log, struct event *mark)
{
    struct value body = otlp_value(log->body, maker->json);
    bool is_message = body.type == VALUE_STRING && maker->json->len == 0;
    if (maker->json->len > 0) {
        body.string = otlp_keep_json(maker);
    }
    mark->name = protobuf_text(log->event_name);
    if (mark->name.size == 0 && is_message) {
        mark->name = first_line(body.string);
    }
    if (body.type != VALUE_NONE && !(is_message && text_equal(mark->name, body.string))) {
        attr_list_add(&maker->attrs, text_of("otel.body"), body);
    }
    if (mark->name.size == 0) {
        mark->name = text_of("log");
    }
}

bool otlp_read_log(struct otlp_maker *maker, const ProtobufCMessage *record, struct error *err)
{
    const Tailrace__Otlp__Log *log = (const Tailrace__Otlp__Log *)record;
    uint64_t time_ns = log->time_unix_nano > 0 ? log->time_unix_nano : log->observed_time_unix_nano;
    if (otlp_skips(maker, time_ns > INT64_MAX ? "logs with a time past the year 2262" : NULL)) {
        return true;
    }
    struct event mark = otlp_begin(maker, EVENT_MARK, log->attributes, log->n_attributes);
    mark.time_ns = time_ns > 0 ? (int64_t)time_ns : maker->now_ns;
    /* OTLP says that a log with a wrong id belongs to no trace. */
    (void)otlp_read_trace_id(log->trace_id, &mark);
    (void)otlp_read_span_id(log->span_id, &mark.parent);
    name_mark(maker, log, &mark);
    attr_list_add_text(&maker->attrs, "otel.severity", level_of(log));
    attr_list_add_int(&maker->attrs, "otel.severity_number", log->severity_number);
    attr_list_add_int(&maker->attrs, "otel.dropped_attributes", log->dropped_attributes_count);
    return otlp_give(maker, &mark, err);
}
