#include "server/profile/reports_table.h"

#include "common/base/clock.h"

#include <xxhash.h>

/* A process reports every minute, and a change is reported when its pool is next drained. */
#define BEFORE_NS (65 * NS_PER_SECOND)
#define AFTER_NS (5 * NS_PER_SECOND)

enum {
    TEXT_BYTES_MAX = 256,
    PROFILERS_MAX = 16,   /* Of one process. */
    PROCESS_BYTES = 1024, /* About what a usual one takes. */
};

struct filter *reports_sources(void)
{
    struct error ignored;
    return filter_parse("name=profilers or name=process.start or name=process.exit or kind=loss", 0,
                        NULL, &ignored);
}

struct time_range reports_window(struct time_range range)
{
    if (range.from_ns >= range.to_ns) {
        return range;
    }
    return (struct time_range){MAX(range.from_ns, INT64_MIN + BEFORE_NS) - BEFORE_NS,
                               MIN(range.to_ns, INT64_MAX - AFTER_NS) + AFTER_NS};
}

static void free_process(void *process)
{
    g_array_unref(((struct process *)process)->reports);
    g_free(process);
}

struct reports *reports_new(const struct filter *filter, struct time_range range)
{
    struct reports *reports = g_new0(struct reports, 1);
    reports->filter = filter;
    reports->range = range;
    reports->processes = g_hash_table_new_full(NULL, NULL, NULL, free_process);
    reports->text = arena_new(SIZE_MAX);
    return reports;
}

void reports_free(struct reports *reports)
{
    if (reports != NULL) {
        g_hash_table_unref(reports->processes);
        intern_release(&reports->strings);
        arena_free(reports->text);
        g_free(reports);
    }
}

size_t reports_bytes(const struct reports *reports)
{
    return g_hash_table_size(reports->processes) * PROCESS_BYTES + arena_used_bytes(reports->text);
}

/* Equal strings get the same pointer. */
static const char *keep(struct reports *reports, struct text text)
{
    g_autofree char *string =
        g_utf8_make_valid(text.size > 0 ? text.data : "", MIN(text.size, TEXT_BYTES_MAX));
    struct text whole = {string, strlen(string) + 1};
    uint32_t number = intern_get(&reports->strings, whole, reports->text);
    return reports->strings.entries[number].data;
}

static uint64_t hash_text(struct text text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text.size > 0 ? text.data : "", text.size, seed);
}

uint64_t reports_process_key(const struct event_process *process)
{
    if (process->id != 0) {
        return process->id;
    }
    uint64_t key = hash_text(process->service, hash_text(process->host, (uint64_t)process->pid));
    for (size_t i = 0; i < process->label_count; i++) {
        key += hash_text(process->labels[i].value, hash_text(process->labels[i].key, 0));
    }
    return key;
}

/* NULL if there is no room for it. */
static struct process *find_process(struct reports *reports, const struct event_process *source)
{
    void *key = GSIZE_TO_POINTER(reports_process_key(source));
    struct process *process = g_hash_table_lookup(reports->processes, key);
    if (process != NULL) {
        return process;
    }
    if (g_hash_table_size(reports->processes) >= REPORTS_PROCESSES_MAX) {
        reports->is_full = true;
        return NULL;
    }
    process = g_new(struct process, 1);
    *process = (struct process){
        .host = keep(reports, source->host),
        .service = keep(reports, source->service),
        .has_pid = source->has_pid,
        .pid = source->pid,
        .reports = g_array_new(FALSE, FALSE, sizeof(struct report)),
    };
    g_hash_table_insert(reports->processes, key, process);
    return process;
}

/* The attribute `profiler.member`, if it has that type. */
static struct value find_member(const struct event *mark, const char *profiler, const char *member,
                                enum value_type type)
{
    g_autofree char *key = g_strconcat(profiler, ".", member, NULL);
    for (size_t i = 0; i < mark->attr_count; i++) {
        if (mark->attrs[i].value.type == type && text_equal(mark->attrs[i].key, text_of(key))) {
            return mark->attrs[i].value;
        }
    }
    return (struct value){.type = VALUE_NONE, .string = {NULL, 0}};
}

/* The latest counts, but trouble within the range is not forgotten. */
static bool outranks(const struct report *report, const struct report *other,
                     struct time_range range)
{
    int ours = time_range_meets(range, report->time_ns, report->time_ns) ? report->state : 0;
    int theirs = time_range_meets(range, other->time_ns, other->time_ns) ? other->state : 0;
    if (ours != theirs) {
        return ours > theirs;
    }
    return report->time_ns != other->time_ns ? report->time_ns > other->time_ns
                                             : report->state >= other->state;
}

static void offer(struct process *process, const struct report *report, struct time_range range)
{
    for (guint i = 0; i < process->reports->len; i++) {
        struct report *kept = &g_array_index(process->reports, struct report, i);
        if (kept->profiler == report->profiler) {
            *kept = outranks(report, kept, range) ? *report : *kept;
            return;
        }
    }
    if (process->reports->len < PROFILERS_MAX) {
        g_array_append_vals(process->reports, report, 1);
    }
}

/* STATES if the attribute is not one. */
static enum state read_state(const struct event_attr *attr)
{
    if (attr->value.type != VALUE_STRING || attr->key.size == 0 ||
        memchr(attr->key.data, '.', attr->key.size) != NULL) {
        return STATES;
    }
    enum state state = STATE_ON;
    while (state < STATES && !text_equal(attr->value.string, text_of(state_names[state]))) {
        state++;
    }
    return state;
}

static void read_mark(struct reports *reports, struct process *process, const struct event *mark)
{
    for (size_t i = 0, count = 0; i < mark->attr_count && count < PROFILERS_MAX; i++) {
        struct report report = {process, .state = read_state(&mark->attrs[i])};
        if (report.state == STATES) {
            continue;
        }
        report.time_ns = mark->time_ns;
        report.profiler = keep(reports, mark->attrs[i].key);
        report.reason =
            keep(reports, find_member(mark, report.profiler, "reason", VALUE_STRING).string);
        for (int figure = 0; figure < FIGURES; figure++) {
            report.figures[figure] =
                find_member(mark, report.profiler, figure_names[figure], VALUE_INT);
        }
        offer(process, &report, reports->range);
        count++;
    }
}

static void add_mark(struct reports *reports, const struct event *mark)
{
    struct time_range range = reports->range;
    if (!time_range_meets(reports_window(range), mark->time_ns, mark->time_ns)) {
        return;
    }
    bool is_outside =
        (text_equal(mark->name, text_of("process.exit")) && mark->time_ns < range.from_ns) ||
        (text_equal(mark->name, text_of("process.start")) && mark->time_ns >= range.to_ns);
    if ((!is_outside && !text_equal(mark->name, text_of("profilers"))) ||
        !filter_concerns(reports->filter, &mark->process, false)) {
        return;
    }
    struct process *process = find_process(reports, &mark->process);
    if (process != NULL && is_outside) {
        process->is_outside = true;
    } else if (process != NULL) {
        read_mark(reports, process, mark);
    }
}

/* A loss is dated at its last event, and `since` is no later than its first. */
static int64_t start_of(const struct event *loss)
{
    for (size_t i = 0; i < loss->attr_count; i++) {
        const struct event_attr *attr = &loss->attrs[i];
        if (attr->value.type == VALUE_INT && text_equal(attr->key, text_of("since"))) {
            return MIN(attr->value.integer, loss->time_ns);
        }
    }
    return loss->time_ns;
}

/* A collector's own losses, and the store's, may have been any process's. */
static void add_loss(struct reports *reports, const struct event *loss, uint64_t count)
{
    if (!time_range_meets(reports->range, start_of(loss), loss->time_ns)) {
        return;
    }
    bool is_own = filter_concerns(reports->filter, &loss->process, !loss->process.has_pid);
    if (time_range_meets(reports->range, loss->time_ns, loss->time_ns)) {
        uint64_t *lost = is_own ? &reports->own_lost : &reports->foreign_lost;
        *lost = batch_add_lost(*lost, count);
    } else if (is_own) {
        reports->own_lost_later = batch_add_lost(reports->own_lost_later, count);
    }
}

void reports_add(struct reports *reports, struct batch *batch, const uint32_t *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct event event;
        batch_read_event(batch, rows[i], &event);
        if (event.kind == EVENT_LOSS) {
            add_loss(reports, &event, batch_row_lost(batch, rows[i]));
        } else if (event.kind == EVENT_MARK &&
                   text_equal(event.category, text_of(EVENT_OWN_CATEGORY))) {
            add_mark(reports, &event);
        }
    }
}

/* Damage to the store has no time of its own, so it may have been seen outside the range. */
uint64_t reports_own_lost(const struct reports *reports, uint64_t lost)
{
    return batch_add_lost(MAX(reports->own_lost, lost - MIN(reports->foreign_lost, lost)),
                          reports->own_lost_later);
}
