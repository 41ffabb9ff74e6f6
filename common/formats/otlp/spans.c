/* A span becomes a span, and each of its events a mark. */
#include "common/formats/otlp/maker.h"
#include "common/formats/otlp/values.h"
#include "common/formats/render.h"

static struct text name_of(const char *const *names, size_t count, unsigned number)
{
    return text_of(number < count ? names[number] : NULL);
}

static void append_link(const Tailrace__Otlp__Link *link, GString *out)
{
    struct event ids = {0};
    (void)otlp_read_trace_id(link->trace_id, &ids);
    (void)otlp_read_span_id(link->span_id, &ids.id);
    render_hex(g_string_append(out, "{\"trace\":\""), ids.trace_high);
    render_hex(out, ids.trace_low);
    render_hex(g_string_append(out, "\",\"id\":\""), ids.id);
    g_string_append_c(out, '"');
    if (link->n_attributes > 0) {
        otlp_append_map(link->attributes, link->n_attributes, g_string_append(out, ",\"attrs\":"));
    }
    g_string_append_c(out, '}');
}

static void add_links(struct otlp_maker *maker, const Tailrace__Otlp__Span *span)
{
    if (span->n_links == 0) {
        return;
    }
    GString *out = g_string_truncate(maker->json, 0);
    for (size_t i = 0; i < span->n_links; i++) {
        append_link(span->links[i], g_string_append_c(out, i > 0 ? ',' : '['));
    }
    g_string_append_c(out, ']');
    attr_list_add_text(&maker->attrs, "otel.links", otlp_keep_json(maker));
}

static void add_details(struct otlp_maker *maker, const Tailrace__Otlp__Span *span)
{
    static const char *const kinds[] = {NULL,     "internal", "server",
                                        "client", "producer", "consumer"};
    static const char *const codes[] = {NULL, "ok", "error"};
    struct attr_list *attrs = &maker->attrs;
    attr_list_add_text(attrs, "otel.kind", name_of(kinds, G_N_ELEMENTS(kinds), span->kind));
    if (span->status != NULL) {
        attr_list_add_text(attrs, "otel.status",
                           name_of(codes, G_N_ELEMENTS(codes), span->status->code));
        attr_list_add_text(attrs, "otel.status_message", protobuf_text(span->status->message));
    }
    attr_list_add_text(attrs, "otel.trace_state", protobuf_text(span->trace_state));
    attr_list_add_int(attrs, "otel.dropped_attributes", span->dropped_attributes_count);
    attr_list_add_int(attrs, "otel.dropped_events", span->dropped_events_count);
    attr_list_add_int(attrs, "otel.dropped_links", span->dropped_links_count);
    add_links(maker, span);
}

static bool give_mark(struct otlp_maker *maker, const Tailrace__Otlp__SpanEvent *source,
                      const struct event *span, struct error *err)
{
    struct event mark;
    otlp_begin(maker, &mark, EVENT_MARK, source->attributes, source->n_attributes);
    bool has_time = source->time_unix_nano > 0 && source->time_unix_nano <= INT64_MAX;
    mark.time_ns = has_time ? (int64_t)source->time_unix_nano : span->time_ns;
    mark.name = protobuf_text(source->name);
    mark.trace_high = span->trace_high;
    mark.trace_low = span->trace_low;
    mark.parent = span->id;
    mark.has_tid = span->has_tid;
    mark.tid = span->tid;
    mark.thread = span->thread;
    attr_list_add_int(&maker->attrs, "otel.dropped_attributes", source->dropped_attributes_count);
    return otlp_give(maker, &mark, err);
}

/* Returns why it is no event, or NULL. */
static const char *read_fields(const Tailrace__Otlp__Span *span, struct event *event)
{
    uint64_t start_ns = span->start_time_unix_nano;
    uint64_t end_ns = span->end_time_unix_nano;
    event->name = protobuf_text(span->name);
    event->time_ns = (int64_t)start_ns;
    event->has_dur = true;
    event->dur_ns = (int64_t)(MAX(end_ns, start_ns) - start_ns);
    event->unfinished = end_ns == 0;
    if (!otlp_read_trace_id(span->trace_id, event) ||
        !otlp_read_span_id(span->span_id, &event->id) ||
        !otlp_read_span_id(span->parent_span_id, &event->parent)) {
        return "spans whose trace id is not 16 bytes, or whose own or parent's id is not 8";
    }
    if (start_ns == 0 || MAX(start_ns, end_ns) > INT64_MAX) {
        return "spans without a start time, or with a time past the year 2262";
    }
    return end_ns > 0 && end_ns < start_ns ? "spans that end before they start" : NULL;
}

bool otlp_read_span(struct otlp_maker *maker, const ProtobufCMessage *record, struct error *err)
{
    const Tailrace__Otlp__Span *span = (const Tailrace__Otlp__Span *)record;
    struct event event;
    otlp_begin(maker, &event, EVENT_SPAN, span->attributes, span->n_attributes);
    if (otlp_skips(maker, read_fields(span, &event))) {
        return true;
    }
    add_details(maker, span);
    if (span->n_events == 0) {
        return otlp_give(maker, &event, err);
    }
    const struct event parent = event; /* The sink may change its own. */
    bool is_given = otlp_give(maker, &event, err);
    for (size_t i = 0; is_given && i < span->n_events; i++) {
        is_given = give_mark(maker, span->events[i], &parent, err);
    }
    return is_given;
}
