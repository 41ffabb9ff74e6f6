/* The Trace Event Format, as docs/export.md describes it. Viewers read `ts` as a double, which
 * counts microseconds since 1970 only to a quarter of one, and spans that end together would no
 * longer nest. So `ts` counts from `baseTimeNanoseconds`, as in PyTorch's traces. */
#include "common/formats/file_format.h"

#include "common/base/json.h"
#include "common/base/timestamp.h"
#include "common/formats/chrome/lanes.h"
#include "common/formats/chrome/record.h"
#include "common/formats/chrome/stacks.h"
#include "common/formats/chrome/tiers.h"
#include "common/formats/event_json.h"
#include "common/formats/render.h"

#include <inttypes.h>
#include <math.h>

#define OWN CHROME_OWN

enum piece {
    PIECE_STRING,
    PIECE_KEY,
    PIECE_TYPE,
    PIECE_TYPE_ARGS,
};

struct chrome_writer {
    int64_t origin_ns;
    bool has_events;
    bool is_profile;
    struct batch *batch;
    uint32_t row; /* Being written. */
    struct render_cache *cache;
    struct event_json *json;
    struct chrome_lanes *lanes;
    struct chrome_tiers *tiers;
    struct chrome_stacks *stacks;
    GString *title;
};

static void append_microseconds(GString *out, uint64_t ns)
{
    json_append_int(out, (int64_t)(ns / 1000));
    uint64_t rest = ns % 1000;
    char decimals[] = {'.', '0' + rest / 100, '0' + rest / 10 % 10, '0' + rest % 10};
    render_bytes(out, decimals, sizeof decimals);
}

static void append_ts(GString *out, int64_t time_ns, int64_t origin_ns)
{
    uint64_t since_ns = (uint64_t)time_ns - (uint64_t)origin_ns;
    RENDER_LITERAL(out, ",\"ts\":");
    if (time_ns < origin_ns) {
        g_string_append_c(out, '-');
        since_ns = -since_ns;
    }
    append_microseconds(out, since_ns);
}

/* Names of lanes. */

/* Adds a part to the title, with `separator` unless it is the first. */
static void put(GString *title, const char *separator, struct text part)
{
    if (part.size > 0) {
        g_string_append(title, title->len > 0 ? separator : "");
        g_string_append_len(title, part.data, (gssize)part.size);
    }
}

/* speedscope shows either slices or CPU profiles: the latter if the first event has a category. */
static void open_name(const struct chrome_writer *writer, const char *what, struct chrome_lane lane,
                      GString *out)
{
    GString *title = writer->title;
    g_string_append_printf(out,
                           "{\"name\":\"%s_name\",%s\"ph\":\"M\",\"pid\":%" PRIu64
                           ",\"tid\":%" PRIu64 ",\"ts\":0,\"args\":{\"name\":",
                           what, writer->is_profile ? "\"cat\":\"__metadata\"," : "", lane.pid,
                           lane.tid);
    if (title->len == 0) {
        g_string_printf(title, "(no %s)", what);
    }
    json_append_string(out, (struct text){title->str, title->len});
}

static void append_field(GString *out, const char *name, struct text text)
{
    if (text.size > 0) {
        g_string_append_printf(out, ",\"" OWN "%s\":", name);
        json_append_string(out, text);
    }
}

static void name_process(struct chrome_writer *writer, const Tailrace__Dictionary__Process *process,
                         struct chrome_lane lane, GString *out)
{
    struct text host = batch_string(writer->batch, process->host);
    struct text service = batch_string(writer->batch, process->service);
    GString *title = g_string_truncate(writer->title, 0);
    put(title, "", host);
    put(title, ": ", service);
    /* Viewers show the lane's number after its name, so the true one is needed if that differs. */
    if (process->has_pid && (title->len == 0 || (uint64_t)process->pid != lane.pid)) {
        g_string_append_printf(title, "%s(pid %" PRId64 ")", title->len > 0 ? " " : "",
                               process->pid);
    }
    open_name(writer, "process", lane, out);
    append_field(out, "host", host);
    append_field(out, "service", service);
    if (process->has_pid) {
        g_string_append_printf(out, ",\"" OWN "pid\":%" PRId64, process->pid);
    }
    event_json_append_part(writer->json, writer->row, EVENT_LABELS, ",\"" OWN "labels\":", out);
    RENDER_LITERAL(out, "}},");
}

static void name_thread(struct chrome_writer *writer, const Tailrace__Dictionary__Thread *thread,
                        struct chrome_lane lane, GString *out)
{
    struct text name = batch_string(writer->batch, thread->name);
    GString *title = g_string_truncate(writer->title, 0);
    put(title, "", name);
    if (thread->has_tid && title->len == 0) {
        g_string_printf(title, "thread %" PRId64, thread->tid);
    }
    open_name(writer, "thread", lane, out);
    append_field(out, "thread", name);
    if (thread->has_tid) {
        g_string_append_printf(out, ",\"" OWN "tid\":%" PRId64, thread->tid);
    }
    RENDER_LITERAL(out, "}},");
}

/* So the collector marks a span that any thread may end. */
static bool is_async(struct batch *batch, uint32_t row)
{
    size_t count = 0;
    const struct batch_cell *cells = batch_row_cells(batch, row, &count);
    for (size_t i = 0; i < count; i++) {
        const struct batch_attr *attr = &batch->attrs[cells[i].attr];
        if (attr->type == VALUE_BOOL &&
            text_equal(batch_string(batch, attr->key), text_of("async"))) {
            return attr->values[cells[i].index] != 0;
        }
    }
    return false;
}

/* Names a lane before its first event, for a reader that streams. */
static struct chrome_lane find_lane(struct chrome_writer *writer, GString *out)
{
    const uint64_t *const *columns = writer->batch->columns;
    const Tailrace__Dictionary *dictionary = writer->batch->dictionary;
    uint32_t row = writer->row;
    const Tailrace__Dictionary__Thread *thread = dictionary->threads[columns[BATCH_THREAD][row]];
    struct chrome_lane lane = chrome_lanes_find(writer->lanes, columns[BATCH_THREAD][row]);
    if (lane.is_new_process) {
        name_process(writer, dictionary->processes[thread->process], lane, out);
    }
    if (lane.is_new_thread) {
        name_thread(writer, thread, lane, out);
    }
    if (!dictionary->types[columns[BATCH_TYPE][row]]->has_dur) {
        return lane;
    }
    unsigned tier =
        chrome_tiers_place(writer->tiers, lane.tid, (int64_t)columns[BATCH_TIME][row],
                           (int64_t)columns[BATCH_DUR][row], is_async(writer->batch, row));
    if (tier > 0) {
        lane = chrome_lanes_find_tier(writer->lanes, lane, tier);
        if (lane.is_new_thread) {
            name_thread(writer, thread, lane, out);
        }
    }
    return lane;
}

/* Events. */

static void render_string(void *context, uint64_t index, GString *out)
{
    json_append_string(out, batch_string(((struct chrome_writer *)context)->batch, index));
}

/* An attribute that could pass for one of our own args is moved out of their way. */
static void render_key(void *context, uint64_t index, GString *out)
{
    struct text key = batch_string(((struct chrome_writer *)context)->batch, index);
    g_string_append_c(out, ',');
    size_t start = out->len;
    json_append_string(out, key);
    if (g_str_has_prefix(out->str + start + 1, OWN)) {
        g_string_insert(out, (gssize)start + 1, OWN "attrs.");
    }
    g_string_append_c(out, ':');
}

static void render_type(void *context, uint64_t index, GString *out)
{
    const struct batch *batch = ((struct chrome_writer *)context)->batch;
    const Tailrace__Dictionary__Type *type = batch->dictionary->types[index];
    RENDER_LITERAL(out, "{\"name\":");
    json_append_string(out, batch_string(batch, type->name));
    if (batch_string(batch, type->category).size > 0) {
        RENDER_LITERAL(out, ",\"cat\":");
        json_append_string(out, batch_string(batch, type->category));
    }
    /* Viewers tell counters apart by name and id alone. */
    if ((enum event_kind)type->kind == EVENT_COUNTER &&
        batch_string(batch, type->category).size > 0) {
        RENDER_LITERAL(out, ",\"id\":");
        json_append_string(out, batch_string(batch, type->category));
    }
    /* chrome://tracing's name for red. */
    if (type->unfinished || (enum event_kind)type->kind == EVENT_LOSS) {
        RENDER_LITERAL(out, ",\"cname\":\"terrible\"");
    }
}

static void render_type_args(void *context, uint64_t index, GString *out)
{
    const struct batch *batch = ((struct chrome_writer *)context)->batch;
    const Tailrace__Dictionary__Type *type = batch->dictionary->types[index];
    append_field(out, "unit", batch_string(batch, type->unit));
    if (type->unfinished) {
        RENDER_LITERAL(out, ",\"" OWN "unfinished\":true");
    }
    if (type->flight) {
        RENDER_LITERAL(out, ",\"" OWN "flight\":true");
    }
}

static void append_attrs(struct chrome_writer *writer, GString *out)
{
    size_t count = 0;
    const struct batch_cell *cells = batch_row_cells(writer->batch, writer->row, &count);
    for (size_t i = 0; i < count; i++) {
        const struct batch_attr *attr = &writer->batch->attrs[cells[i].attr];
        uint64_t bits = attr->values[cells[i].index];
        render_cached(writer->cache, PIECE_KEY, attr->key, render_key, out);
        if (attr->type == VALUE_STRING) {
            render_cached(writer->cache, PIECE_STRING, bits, render_string, out);
        } else {
            render_scalar(out, attr->type, bits);
        }
    }
}

/* `shown` is the kind that the event's phase stands for. */
static void append_args(struct chrome_writer *writer, const Tailrace__Dictionary__Type *type,
                        enum event_kind shown, GString *out)
{
    const uint64_t *const *columns = writer->batch->columns;
    uint32_t row = writer->row;
    size_t start = out->len;
    append_attrs(writer, out);
    if ((enum event_kind)type->kind != shown) {
        RENDER_LITERAL(out, ",\"" OWN "kind\":\"");
        g_string_append(out, event_kind_name((enum event_kind)type->kind));
        g_string_append_c(out, '"');
    }
    if ((enum value_type)type->value != VALUE_NONE && shown != EVENT_COUNTER) {
        RENDER_LITERAL(out, ",\"" OWN "value\":");
        render_scalar(out, (enum value_type)type->value, columns[BATCH_VALUE][row]);
    }
    render_cached(writer->cache, PIECE_TYPE_ARGS, columns[BATCH_TYPE][row], render_type_args, out);
    event_json_append_part(writer->json, row, EVENT_STACK, ",\"" OWN "stack\":", out);
    event_json_append_part(writer->json, row, EVENT_SPANS, ",\"" OWN "spans\":", out);
    render_ids(out, writer->batch, row, OWN);
    /* The first member's comma makes way for the bracket. */
    if (out->len > start) {
        out->str[start] = '{';
    } else {
        g_string_append_c(out, '{');
    }
    g_string_append_c(out, '}');
}

static bool can_be_plotted(const Tailrace__Dictionary__Type *type, uint64_t bits)
{
    struct value value = {.type = (enum value_type)type->value, .bits = bits};
    return (enum event_kind)type->kind == EVENT_COUNTER &&
           (value.type == VALUE_INT || (value.type == VALUE_DOUBLE && isfinite(value.real)));
}

static void append_phase(struct chrome_writer *writer, GString *out)
{
    const uint64_t *const *columns = writer->batch->columns;
    uint32_t row = writer->row;
    const Tailrace__Dictionary__Type *type =
        writer->batch->dictionary->types[columns[BATCH_TYPE][row]];
    if (type->has_dur) {
        RENDER_LITERAL(out, ",\"ph\":\"X\",\"dur\":");
        append_microseconds(out, columns[BATCH_DUR][row]);
        RENDER_LITERAL(out, ",\"args\":");
        append_args(writer, type, EVENT_SPAN, out);
    } else if (can_be_plotted(type, columns[BATCH_VALUE][row])) {
        /* Viewers plot every one of a counter's args, so the rest goes beside them. */
        RENDER_LITERAL(out, ",\"ph\":\"C\",\"args\":{\"value\":");
        render_scalar(out, (enum value_type)type->value, columns[BATCH_VALUE][row]);
        RENDER_LITERAL(out, "},\"" OWN "args\":");
        append_args(writer, type, EVENT_COUNTER, out);
    } else {
        RENDER_LITERAL(out, ",\"ph\":\"i\",\"s\":\"");
        g_string_append_c(out, (enum event_kind)type->kind == EVENT_LOSS ? 'p' : 't');
        RENDER_LITERAL(out, "\",\"args\":");
        append_args(writer, type, EVENT_MARK, out);
    }
}

static void append_row(void *context, uint32_t row, GString *out)
{
    struct chrome_writer *writer = context;
    const uint64_t *const *columns = writer->batch->columns;
    writer->row = row;
    if (writer->has_events) {
        g_string_append_c(out, ',');
    }
    writer->has_events = true;
    g_string_append_c(out, '\n');
    struct chrome_lane lane = find_lane(writer, out);
    render_cached(writer->cache, PIECE_TYPE, columns[BATCH_TYPE][row], render_type, out);
    RENDER_LITERAL(out, ",\"pid\":");
    json_append_int(out, (int64_t)lane.pid);
    RENDER_LITERAL(out, ",\"tid\":");
    json_append_int(out, (int64_t)lane.tid);
    append_ts(out, (int64_t)columns[BATCH_TIME][row], writer->origin_ns);
    append_phase(writer, out);
    g_string_append_c(out, '}');
    if (chrome_stacks_takes(writer->batch, columns[BATCH_TYPE][row])) {
        chrome_stacks_add(writer->stacks, writer->batch, row, lane, writer->origin_ns, out);
    }
}

static void *open_file(const struct file_preface *preface, GString *out)
{
    g_string_append_printf(out,
                           "{\"displayTimeUnit\":\"ns\",\"baseTimeNanoseconds\":%" PRId64
                           ",\"otherData\":{\"version\":\"Tailrace " TAILRACE_VERSION
                           "\",\"lost\":%" PRIu64 ",\"start\":\"",
                           preface->origin_ns, preface->lost);
    g_string_append(out, timestamp_format(preface->origin_ns).text);
    RENDER_LITERAL(out, "\",\"warnings\":[");
    for (size_t i = 0; preface->warnings != NULL && i < preface->warnings->len; i++) {
        g_string_append(out, i > 0 ? "," : "");
        json_append_string(out, text_of(preface->warnings->pdata[i]));
    }
    g_string_append_c(out, ']');
    if (preface->profilers != NULL) {
        g_string_append(g_string_append_c(out, ','), preface->profilers);
    }
    RENDER_LITERAL(out, "},\"traceEvents\":[");

    struct chrome_writer *writer = g_new0(struct chrome_writer, 1);
    writer->origin_ns = preface->origin_ns;
    writer->is_profile = preface->has_samples && !preface->has_spans;
    writer->cache = render_cache_new(writer);
    writer->json = event_json_new(false);
    writer->lanes = chrome_lanes_new();
    writer->tiers = chrome_tiers_new();
    writer->stacks = chrome_stacks_new();
    writer->title = g_string_new(NULL);
    return writer;
}

static void begin_batch(void *context, struct batch *batch)
{
    struct chrome_writer *writer = context;
    writer->batch = batch;
    render_cache_forget(writer->cache);
    event_json_begin(writer->json, batch);
    chrome_lanes_begin(writer->lanes, batch);
}

static void finish(void *context, GString *out)
{
    chrome_stacks_finish(((struct chrome_writer *)context)->stacks, out);
}

static void release(void *context)
{
    struct chrome_writer *writer = context;
    render_cache_free(writer->cache);
    event_json_free(writer->json);
    chrome_lanes_free(writer->lanes);
    chrome_tiers_free(writer->tiers);
    chrome_stacks_free(writer->stacks);
    g_string_free(writer->title, TRUE);
    g_free(writer);
}

const struct file_format chrome_format = {
    .name = "chrome",
    .extension = "json",
    .content_type = "application/json",
    .is_timeline = true,
    .other_lines = 2,
    .open = open_file,
    .begin = begin_batch,
    .append = append_row,
    .finish = finish,
    .release = release,
    .ending = "\n]}\n",
};
