/* An Activity's stop has its source, its name and its properties, each as text. */
#include "common/base/clock.h"
#include "common/base/hex.h"
#include "common/formats/decimal.h"
#include "common/formats/nettrace/translation.h"

enum {
    NS_PER_TICK = 100,
    SECOND_DIGITS = 9,
};

static uint64_t id_or_none(struct text text)
{
    uint64_t id = 0;
    return hex_read_id(text, &id) ? id : 0;
}

/* `[DAYS.]HH:MM:SS[.FRACTION]`, or -1. */
static int64_t read_time_span_ns(const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", 4);
    int64_t seconds_ns = 0;
    if (g_strv_length(parts) != 3 ||
        !decimal_read_scaled(text_of(parts[2]), SECOND_DIGITS, &seconds_ns) || seconds_ns < 0 ||
        seconds_ns >= NS_PER_MINUTE) {
        return -1;
    }
    char *rest = NULL;
    uint64_t first = g_ascii_strtoull(parts[0], &rest, 10);
    uint64_t hours = *rest == '.' ? 24 * first + g_ascii_strtoull(rest + 1, NULL, 10) : first;
    uint64_t minutes = 60 * hours + g_ascii_strtoull(parts[1], NULL, 10);
    return minutes < NETTRACE_DURATION_MAX_NS / NS_PER_MINUTE
               ? (int64_t)minutes * NS_PER_MINUTE + seconds_ns
               : -1;
}

static int64_t read_ticks_ns(struct text text)
{
    int64_t ticks = 0;
    bool is_valid = decimal_read_integer(text, &ticks) && ticks >= 0 &&
                    ticks < NETTRACE_DURATION_MAX_NS / NS_PER_TICK;
    return is_valid ? ticks * NS_PER_TICK : -1;
}

/* The type is lost on the way. An integer that reads back the same is taken for one. */
static struct value tag_value(struct text text)
{
    struct value value = {.type = VALUE_INT};
    struct text digits = text_starts_with(text, "-") ? text_after(text, 1) : text;
    bool is_plain = digits.size > 0 && g_ascii_isdigit(digits.data[0]) &&
                    (digits.data[0] != '0' || text.size == 1);
    return is_plain && decimal_read_integer(text, &value.integer)
               ? value
               : (struct value){VALUE_STRING, .string = text};
}

/* `[key, value],[key, value]`, with nothing escaped. The text ends in a NUL. */
static void add_tags(struct attr_list *attrs, struct text tags)
{
    if (tags.size < 2 || tags.data[0] != '[') {
        return;
    }
    const char *end = tags.data + tags.size - 1;
    for (const char *key = tags.data + 1; key < end;) {
        const char *comma = strstr(key, ", ");
        if (comma == NULL || comma + 2 > end) {
            return;
        }
        const char *value = comma + 2;
        const char *next = strstr(value, "],[");
        const char *value_end = next != NULL ? next : end;
        attr_list_add(attrs, (struct text){key, (size_t)(comma - key)},
                      tag_value((struct text){value, (size_t)(value_end - value)}));
        key = next != NULL ? next + strlen("],[") : end;
    }
}

/* As OTLP's spans have them. */
static void add_word(struct attr_list *attrs, const char *key, struct text word,
                     const char *const *known)
{
    for (; *known != NULL; known++) {
        if (g_ascii_strcasecmp(word.data, *known) == 0) {
            attr_list_add_text(attrs, key, text_of(*known));
        }
    }
}

/* The value ends in a NUL. */
static void take_property(struct event *span, struct attr_list *attrs, struct text key,
                          struct text value)
{
    static const char *const kinds[] = {"internal", "server",   "client",
                                        "producer", "consumer", NULL};
    static const char *const statuses[] = {"ok", "error", NULL};
    if (text_is(key, "TraceId")) {
        span->trace_high = 0;
        span->trace_low = 0;
        (void)hex_read_trace(value, &span->trace_high, &span->trace_low);
    } else if (text_is(key, "SpanId")) {
        span->id = id_or_none(value);
    } else if (text_is(key, "ParentSpanId")) {
        span->parent = id_or_none(value);
    } else if (text_is(key, "DisplayName") && value.size > 0) {
        span->name = value;
    } else if (text_is(key, "DurationTicks")) {
        span->dur_ns = read_ticks_ns(value);
    } else if (text_is(key, "Duration")) {
        span->dur_ns = read_time_span_ns(value.data);
    } else if (text_is(key, "Kind")) {
        add_word(attrs, "otel.kind", value, kinds);
    } else if (text_is(key, "Status")) {
        add_word(attrs, "otel.status", value, statuses);
    } else if (text_is(key, "StatusDescription")) {
        attr_list_add_text(attrs, "otel.status_message", value);
    } else if (text_is(key, "Tags")) {
        add_tags(attrs, value);
    }
}

bool activities_take_stop(struct translator *translator, const struct nettrace_row *row,
                          struct error *err)
{
    struct byte_cursor payload = {.rest = row->payload};
    struct event span = translation_event(translator, row, EVENT_SPAN, text_of(NULL));
    struct text source = translation_text(translator, &payload);
    span.category = source.size > 0 ? source : text_of(NETTRACE_ACTIVITY_CATEGORY);
    span.name = translation_text(translator, &payload);
    span.dur_ns = -1;
    for (uint64_t left = cursor_number(&payload, 2); left > 0 && !payload.has_failed; left--) {
        struct text key = translation_text(translator, &payload);
        take_property(&span, &translator->attrs, key, translation_text(translator, &payload));
    }
    /* Whoever made the trace asked for other properties. */
    if (payload.has_failed || span.dur_ns < 0) {
        return sources_take(translator, row, err);
    }
    span.has_dur = true;
    span.time_ns -= span.dur_ns;
    attr_list_add(&translator->attrs, text_of("async"), (struct value){VALUE_BOOL, .integer = 1});
    return translation_add(translator, &span, (struct nettrace_stack){0}, err);
}
