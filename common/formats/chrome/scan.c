#include "common/formats/chrome/scan.h"

#include "common/formats/chrome/entry.h"
#include "common/formats/decimal.h"

#include <inttypes.h>

/* The members of the file's outer object. */
enum section {
    SECTION_OTHER,
    SECTION_EVENTS,
    SECTION_BASE_TIME,  /* PyTorch's and ours. */
    SECTION_CLANG_TIME, /* Microseconds. */
    SECTION_OTHER_DATA,
    SECTION_SAMPLES,
    SECTION_SYSTEM,
};

struct scan {
    struct chrome_trace *trace;
    struct chrome_entry entry;
    enum section section;
    unsigned event_depth; /* Of the events themselves, while their array is open; else 0. */
    bool is_in_event;
    bool has_document;
    bool has_array;
    uint64_t number;
    uint64_t phases; /* How many events have had one. */
};

/* Events. */

/* NULL for a phase that makes an event. */
static const char *judge_phase(char phase)
{
    switch (phase) {
    case 'B':
    case 'E':
    case 'X':
    case 'i':
    case 'I':
    case 'R':
    case 'C':
    case 'b':
    case 'e':
    case 'n':
    case 'S':
    case 'F':
    case 'T':
    case 'p':
    case 'M':
        return NULL;
    case 's':
    case 't':
    case 'f':
        return "flow events (s, t, f)";
    case 'N':
    case 'O':
    case 'D':
        return "object events (N, O, D)";
    case 'P':
        return "stack samples (P)";
    case 'v':
    case 'V':
        return "memory dumps (v, V)";
    case '\0':
        return "entries without a phase (ph)";
    default:
        return "events of other phases";
    }
}

static const char *judge_times(const struct chrome_entry *entry, int64_t *end_ns)
{
    const struct chrome_record *record = entry->record;
    int64_t dur_ns = record->phase == 'X' ? MAX(record->dur_ns, 0) : 0;
    if (!entry->has_ts) {
        return "events without a time (ts)";
    }
    bool is_bad = entry->has_bad_time || __builtin_add_overflow(record->ts_ns, dur_ns, end_ns);
    return is_bad ? "events whose ts or dur is no number of microseconds that fits" : NULL;
}

static bool end_event(struct scan *scan, struct error *err)
{
    struct chrome_trace *trace = scan->trace;
    const struct chrome_entry *entry = &scan->entry;
    struct chrome_record *record = entry->record;
    scan->phases += record->phase != '\0';
    /* Some writers end on {}, for its lack of a comma. Ours gives samples a second time. */
    if ((record->phase == '\0' && !entry->has_keys) || (record->phase == 'P' && trace->is_own)) {
        return true;
    }
    int64_t end_ns = 0;
    const char *cause = judge_phase(record->phase);
    if (cause == NULL && record->phase != 'M') {
        cause = judge_times(entry, &end_ns);
    }
    if (cause != NULL) {
        return sink_skip(trace->sink, cause, scan->number);
    }
    if (!chrome_places_find(trace->places, chrome_text(record, entry->pid),
                            chrome_text(record, entry->tid), &record->thread, err)) {
        return false;
    }
    if (record->phase == 'M') {
        return chrome_places_name(trace->places, record, trace->is_own, err);
    }
    struct chrome_process *process = chrome_places_thread(trace->places, record->thread)->process;
    process->last_ns = MAX(process->last_ns, end_ns);
    trace->first_ns = MIN(trace->first_ns, record->ts_ns);
    trace->last_ns = MAX(trace->last_ns, end_ns);
    if (record->phase == 'C' && entry->has_dropped_args) {
        sink_skip(trace->sink, "last series of counters whose args are past 512KiB", scan->number);
    }
    record->number = MIN(scan->number, UINT32_MAX);
    return record_sorter_add(trace->records, record->ts_ns,
                             (struct text){(const char *)record, record->size}, err);
}

/* For the tokens that are, open or close an element of the array of events. */
static bool take_element(struct scan *scan, const struct json_token *token, struct error *err)
{
    if (token->type == JSON_TOKEN_END) {
        bool was_event = scan->is_in_event;
        scan->is_in_event = false;
        return !was_event || end_event(scan, err);
    }
    scan->number++;
    scan->is_in_event = token->type == JSON_TOKEN_OBJECT;
    if (!scan->is_in_event) {
        return sink_skip(scan->trace->sink, "entries that are not objects", scan->number);
    }
    chrome_entry_begin(&scan->entry);
    return true;
}

/* The rest of the file. */

static enum section section_of(struct text key)
{
    static const char *const keys[] = {
        [SECTION_EVENTS] = "traceEvents",
        [SECTION_BASE_TIME] = "baseTimeNanoseconds",
        [SECTION_CLANG_TIME] = "beginningOfTime",
        [SECTION_OTHER_DATA] = "otherData",
        [SECTION_SAMPLES] = "samples",
        [SECTION_SYSTEM] = "systemTraceEvents",
    };
    for (size_t section = SECTION_EVENTS; section < G_N_ELEMENTS(keys); section++) {
        if (text_is(key, keys[section])) {
            return (enum section)section;
        }
    }
    return SECTION_OTHER;
}

static void take_section_value(struct scan *scan, const struct json_token *token)
{
    struct chrome_trace *trace = scan->trace;
    if (scan->section == SECTION_EVENTS && token->type == JSON_TOKEN_ARRAY) {
        scan->event_depth = token->depth + 1;
        scan->has_array = true;
    } else if (scan->section == SECTION_BASE_TIME || scan->section == SECTION_CLANG_TIME) {
        unsigned power = scan->section == SECTION_CLANG_TIME ? 3 : 0;
        trace->has_origin = decimal_read_scaled(token->text, power, &trace->origin_ns);
    } else if (scan->section == SECTION_SYSTEM && token->type == JSON_TOKEN_STRING &&
               token->text.size > 0) {
        sink_skip(trace->sink, "traces of the kernel (systemTraceEvents)", 0);
    }
}

static bool take_outer(struct scan *scan, const struct json_token *token, struct error *err)
{
    if (token->depth == 0 && token->type != JSON_TOKEN_END) {
        scan->has_document = true;
        scan->section = token->type == JSON_TOKEN_ARRAY ? SECTION_EVENTS : SECTION_OTHER;
        take_section_value(scan, token);
        return token->type == JSON_TOKEN_ARRAY || token->type == JSON_TOKEN_OBJECT ||
               error_set(err, ERROR_INVALID, "a Chrome trace is a JSON array or object");
    }
    if (token->type == JSON_TOKEN_END) {
        scan->event_depth = 0;
    } else if (token->depth == 1 && token->type == JSON_TOKEN_KEY) {
        scan->section = section_of(token->text);
    } else if (token->depth == 1) {
        take_section_value(scan, token);
    } else if (token->depth == 2 && scan->section == SECTION_OTHER_DATA) {
        scan->trace->is_own |= text_starts_with(token->text, "Tailrace ");
    } else if (token->depth == 2 && scan->section == SECTION_SAMPLES) {
        sink_skip(scan->trace->sink, "stack samples (the list `samples`)", 0);
    }
    return true;
}

/* Apart from take_token(), so that the tokens inside an event pay for none of it. */
__attribute__((noinline)) static bool take_other(struct scan *scan, const struct json_token *token,
                                                 struct error *err)
{
    if (scan->event_depth == 0 || token->depth < scan->event_depth) {
        return take_outer(scan, token, err);
    }
    return token->depth > scan->event_depth || take_element(scan, token, err);
}

static bool take_token(void *context, const struct json_token *token, struct error *err)
{
    struct scan *scan = context;
    if (!scan->is_in_event || token->depth == scan->event_depth) {
        return take_other(scan, token, err);
    }
    chrome_entry_take(&scan->entry, token, token->depth - scan->event_depth - 1);
    return true;
}

static bool check_is_trace(const struct scan *scan, struct error *err)
{
    if (scan->has_document && !scan->has_array) {
        return error_set(err, ERROR_INVALID,
                         "line 1: the JSON object has no array `traceEvents`, as a Chrome trace "
                         "has, and does not start with `resourceSpans`, `resourceLogs` or "
                         "`resourceMetrics`, as OTLP does");
    }
    return scan->phases > 0 || scan->trace->sink->skips->total == 0 || scan->number == 0 ||
           error_set(err, ERROR_INVALID,
                     "from entry 1 on, nothing in the array has a phase (ph), so it is no Chrome "
                     "trace; for Tailrace's own events, write one object a line, with no array "
                     "around them");
}

bool chrome_scan(struct source *source, struct chrome_trace *trace, struct error *err)
{
    struct scan scan = {.trace = trace};
    chrome_entry_init(&scan.entry);
    trace->first_ns = INT64_MAX;
    trace->last_ns = INT64_MIN;
    bool lacks_end = false;
    struct json_listener listener = {take_token, &scan, false, "traceEvents", &lacks_end};
    bool is_read = json_stream_read(source, &listener, err) && check_is_trace(&scan, err);
    if (lacks_end) {
        g_snprintf(trace->sink->skips->remark, sizeof trace->sink->skips->remark,
                   "the file is cut short after entry %" PRIu64
                   ": `traceEvents` is not closed, so later events and names may be missing",
                   scan.number);
    }
    chrome_entry_clear(&scan.entry);
    return is_read;
}
