#include "collector/profilers/reports.h"

const char *report_state_name(enum pool_profiler_state state)
{
    static const char *const names[POOL_PROFILER_STATES] = {"off", "on", "degraded", "unsupported"};
    return names[state];
}

void report_set_state(struct report *report, enum pool_profiler_state state, struct text reason)
{
    report->state = state;
    report->reason[0] = '\0';
    if (reason.size > 0) {
        g_autoptr(GString) valid = g_string_new(NULL);
        text_append_utf8(valid, reason);
        const char *end = NULL;
        (void)g_utf8_validate_len(valid->str, MIN(valid->len, sizeof report->reason - 1), &end);
        g_strlcpy(report->reason, valid->str, (size_t)(end - valid->str) + 1);
    }
}

static void read_report(const struct pool_profiler_report *from, struct report *report)
{
    /* Pairs with the writer's store, which follows the reason. */
    uint32_t state = atomic_load_explicit(&from->state, memory_order_acquire);
    *report = (struct report){0};
    if (state == POOL_PROFILER_OFF) {
        return;
    }
    char reason[sizeof from->reason];
    memcpy(reason, from->reason, sizeof reason);
    if (state < POOL_PROFILER_STATES) {
        report_set_state(report, state, (struct text){reason, strnlen(reason, sizeof reason)});
    } else {
        report_set_state(report, POOL_PROFILER_DEGRADED,
                         text_of("it reports a state that this collector does not know"));
    }
    report->interval_ns = (int64_t)pool_file_count(&from->interval_ns, INT64_MAX);
    report->samples = (int64_t)pool_file_count(&from->samples, INT64_MAX);
    report->failed_walks = (int64_t)pool_file_count(&from->failed_walks, INT64_MAX);
    report->thinned = (int64_t)pool_file_count(&from->thinned, INT64_MAX);
}

void reports_read(const struct pool_profile *profile, struct reports *reports)
{
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        read_report(&profile->reports[profiler], &reports->of[profiler]);
    }
}

bool reports_are_alike(const struct reports *a, const struct reports *b)
{
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if (a->of[profiler].state != b->of[profiler].state ||
            strcmp(a->of[profiler].reason, b->of[profiler].reason) != 0) {
            return false;
        }
    }
    return true;
}

struct mark {
    GArray *attrs;
    GPtrArray *keys;
    const char *profiler;
};

static void add_attr(struct mark *mark, const char *suffix, struct value value)
{
    char *key = g_strconcat(mark->profiler, suffix, NULL);
    g_ptr_array_add(mark->keys, key);
    g_array_append_vals(mark->attrs, &(struct event_attr){text_of(key), value}, 1);
}

static struct value string_value(const char *string)
{
    return (struct value){.type = VALUE_STRING, .string = text_of(string)};
}

static struct value int_value(int64_t integer)
{
    return (struct value){.type = VALUE_INT, .integer = integer};
}

static void add_attrs(struct mark *mark, const struct report *report)
{
    add_attr(mark, "", string_value(report_state_name(report->state)));
    if (report->reason[0] != '\0') {
        add_attr(mark, ".reason", string_value(report->reason));
    }
    if (report->interval_ns > 0) {
        add_attr(mark, ".interval", int_value(report->interval_ns));
    }
    add_attr(mark, ".samples", int_value(report->samples));
    add_attr(mark, ".failed_walks", int_value(report->failed_walks));
    add_attr(mark, ".thinned", int_value(report->thinned));
}

void reports_add_mark(const struct reports *reports, struct decoder *decoder, uint64_t ticks)
{
    g_autoptr(GArray) attrs = g_array_new(false, false, sizeof(struct event_attr));
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if (reports->of[profiler].state != POOL_PROFILER_OFF) {
            struct mark mark = {attrs, keys, pool_profiler_name(profiler)};
            add_attrs(&mark, &reports->of[profiler]);
        }
    }
    struct event event = {
        .kind = EVENT_MARK,
        .name = text_of("profilers"),
        .attrs = (const struct event_attr *)attrs->data,
        .attr_count = attrs->len,
    };
    if (attrs->len > 0) {
        decoder_add_own(decoder, event, ticks);
    }
}

static Tailrace__Profiler *describe(const struct report *report, const char *name,
                                    struct arena *arena)
{
    Tailrace__Profiler *message = arena_alloc(arena, sizeof *message);
    tailrace__profiler__init(message);
    message->name = (char *)name;
    message->state = (char *)report_state_name(report->state);
    if (report->reason[0] != '\0') {
        size_t size = strlen(report->reason) + 1;
        message->reason = memcpy(arena_alloc(arena, size), report->reason, size);
    }
    MESSAGE_SET(message, interval_ns, report->interval_ns);
    MESSAGE_SET(message, samples, report->samples);
    MESSAGE_SET(message, failed_walks, report->failed_walks);
    MESSAGE_SET(message, thinned, report->thinned);
    return message;
}

Tailrace__Profiler **reports_to_messages(const struct reports *reports, struct arena *arena,
                                         size_t *count)
{
    Tailrace__Profiler **messages = arena_alloc(arena, POOL_PROFILERS * sizeof *messages);
    *count = 0;
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if (reports->of[profiler].state != POOL_PROFILER_OFF) {
            messages[(*count)++] =
                describe(&reports->of[profiler], pool_profiler_name(profiler), arena);
        }
    }
    return messages;
}
