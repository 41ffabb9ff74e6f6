#include "common/formats/chrome/events.h"

#include "common/formats/chrome/own.h"
#include "common/formats/chrome/pairs.h"
#include "common/formats/decimal.h"

struct maker {
    const struct chrome_trace *trace;
    int64_t shift_ns;
    struct chrome_pairs *pairs;
    struct chrome_own *own;
    struct attr_list attrs;
    GString *name;
    bool has_deferred;
    int64_t deferred_ns;
};

static struct event begin_event(struct maker *maker, const struct chrome_record *record,
                                enum event_kind kind)
{
    const struct chrome_thread *thread = chrome_places_thread(maker->trace->places, record->thread);
    maker->attrs.count = 0;
    return (struct event){
        .time_ns = record->ts_ns + maker->shift_ns,
        .kind = kind,
        .name = chrome_text(record, record->name),
        .category = chrome_text(record, record->category),
        .has_tid = thread->has_tid,
        .tid = thread->tid,
        .thread = thread->name,
        .process = thread->process->process,
    };
}

static void add_args(struct maker *maker, struct text args)
{
    for (struct event_attr arg; chrome_take_arg(&args, &arg);) {
        attr_list_add(&maker->attrs, arg.key, arg.value);
    }
}

/* An id tells apart async spans, and counters of one name. Ours repeats the category. */
static void add_id(struct maker *maker, const struct chrome_record *record)
{
    if (!maker->trace->is_own) {
        attr_list_add_text(&maker->attrs, "chrome.id", chrome_text(record, record->id));
    }
}

static bool give(struct maker *maker, struct event *event, struct error *err)
{
    if (maker->trace->is_own) {
        chrome_own_restore(maker->own, &maker->attrs, event);
    }
    attr_list_lend(&maker->attrs, event);
    return sink_add(maker->trace->sink, event, err);
}

/* `end` is NULL for a span that is whole in itself, or never ends. */
static bool give_span(struct maker *maker, const struct chrome_record *begin,
                      const struct chrome_record *end, struct error *err)
{
    struct event span = begin_event(maker, begin, EVENT_SPAN);
    span.has_dur = true;
    add_args(maker, chrome_text(begin, begin->args));
    if (end != NULL) {
        span.dur_ns = end->ts_ns - begin->ts_ns;
        add_args(maker, chrome_text(end, end->args));
    } else if (begin->phase == 'X' && begin->dur_ns >= 0) {
        span.dur_ns = begin->dur_ns;
    } else {
        span.unfinished = true;
        span.dur_ns = chrome_places_thread(maker->trace->places, begin->thread)->process->last_ns -
                      begin->ts_ns;
    }
    if (begin->phase == 'b' || begin->phase == 'S') {
        attr_list_add(&maker->attrs, text_of("async"), (struct value){VALUE_BOOL, .integer = 1});
        add_id(maker, begin);
    }
    return give(maker, &span, err);
}

static bool end_span(struct maker *maker, const struct chrome_record *end, struct error *err)
{
    const struct chrome_record *begin = chrome_pairs_end(maker->pairs, end, false);
    if (begin != NULL) {
        return give_span(maker, begin, end, err);
    }
    maker->has_deferred = true;
    maker->deferred_ns = end->ts_ns;
    return chrome_pairs_defer(maker->pairs, end, err);
}

/* Once all the records with their time have been seen. */
static bool end_deferred_spans(struct maker *maker, struct error *err)
{
    maker->has_deferred = false;
    for (const struct chrome_record *end; (end = chrome_pairs_take_deferred(maker->pairs));) {
        const struct chrome_record *begin = chrome_pairs_end(maker->pairs, end, true);
        if (begin == NULL) {
            sink_skip(maker->trace->sink, "ends of spans that never began", end->number);
        } else if (!give_span(maker, begin, end, err)) {
            return false;
        }
    }
    return true;
}

static bool give_mark(struct maker *maker, const struct chrome_record *record, struct error *err)
{
    struct event mark = begin_event(maker, record, EVENT_MARK);
    add_args(maker, chrome_text(record, record->args));
    add_id(maker, record);
    return give(maker, &mark, err);
}

static struct text name_series(struct maker *maker, struct text counter, struct text series)
{
    if (series.size == 0 || text_is(series, "value")) {
        return counter;
    }
    GString *name = g_string_truncate(maker->name, 0);
    g_string_append_len(name, counter.data, (gssize)counter.size);
    g_string_append(name, counter.size > 0 ? "." : "");
    g_string_append_len(name, series.data, (gssize)series.size);
    return (struct text){name->str, name->len};
}

static bool give_series(struct maker *maker, const struct chrome_record *record,
                        struct event_attr series, struct error *err)
{
    struct event counter = begin_event(maker, record, EVENT_COUNTER);
    counter.value = series.value;
    if (series.value.type == VALUE_BOOL) {
        counter.value.type = VALUE_INT;
    } else if (series.value.type == VALUE_STRING &&
               !decimal_read(series.value.string, &counter.value)) {
        return sink_skip(maker->trace->sink, "counter series without a number", record->number);
    }
    counter.name = name_series(maker, counter.name, series.key);
    add_args(maker, chrome_text(record, record->own_args));
    add_id(maker, record);
    return give(maker, &counter, err);
}

static bool give_counters(struct maker *maker, const struct chrome_record *record,
                          struct error *err)
{
    struct text args = chrome_text(record, record->args);
    if (args.size == 0) {
        return sink_skip(maker->trace->sink, "counter series without a number", record->number);
    }
    for (struct event_attr series; chrome_take_arg(&args, &series);) {
        if (!give_series(maker, record, series, err)) {
            return false;
        }
    }
    return true;
}

static bool take_record(struct maker *maker, const struct chrome_record *record, struct error *err)
{
    if (maker->has_deferred && record->ts_ns > maker->deferred_ns &&
        !end_deferred_spans(maker, err)) {
        return false;
    }
    switch (record->phase) {
    case 'X':
        return give_span(maker, record, NULL, err);
    case 'B':
    case 'b':
    case 'S':
        return chrome_pairs_begin(maker->pairs, record, err);
    case 'E':
    case 'e':
    case 'F':
        return end_span(maker, record, err);
    case 'C':
        return give_counters(maker, record, err);
    default:
        return give_mark(maker, record, err);
    }
}

static bool take_records(struct maker *maker, struct error *err)
{
    for (;;) {
        struct text record;
        if (!record_sorter_next(maker->trace->records, &record, err)) {
            return false;
        }
        if (record.data == NULL) {
            return true;
        }
        if (!take_record(maker, (const struct chrome_record *)record.data, err)) {
            return false;
        }
    }
}

static bool give_unended(struct maker *maker, struct error *err)
{
    for (const struct chrome_record *begin; (begin = chrome_pairs_take_unended(maker->pairs));) {
        if (!give_span(maker, begin, NULL, err)) {
            return false;
        }
    }
    return true;
}

bool chrome_make_events(const struct chrome_trace *trace, int64_t shift_ns, struct error *err)
{
    g_autoptr(GString) name = g_string_new(NULL);
    struct maker maker = {trace, shift_ns, chrome_pairs_new(trace->places), chrome_own_new(),
                          .name = name};
    bool is_made =
        take_records(&maker, err) && end_deferred_spans(&maker, err) && give_unended(&maker, err);
    chrome_pairs_free(maker.pairs);
    chrome_own_free(maker.own);
    g_free(maker.attrs.items);
    return is_made;
}
