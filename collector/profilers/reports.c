#include "collector/profilers/reports.h"

static const char *state_name(enum pool_profiler_state state)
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

static int64_t read_count(const _Atomic uint64_t *count)
{
    uint64_t seen = atomic_load(count);
    return (int64_t)MIN(seen, INT64_MAX);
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
    report->interval_ns = read_count(&from->interval_ns);
    report->samples = read_count(&from->samples);
    report->failed_walks = read_count(&from->failed_walks);
    report->thinned = read_count(&from->thinned);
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

static void add_attr(GArray *attrs, const char *profiler, const char *suffix, struct value value)
{
    g_autofree char *key = g_strconcat(profiler, suffix, NULL);
    g_array_append_vals(attrs, &(struct event_attr){text_of(g_intern_string(key)), value}, 1);
}

static struct value string_value(const char *string)
{
    return (struct value){.type = VALUE_STRING, .string = text_of(string)};
}

static struct value int_value(int64_t integer)
{
    return (struct value){.type = VALUE_INT, .integer = integer};
}

static void add_attrs(GArray *attrs, const char *profiler, const struct report *report)
{
    add_attr(attrs, profiler, "", string_value(state_name(report->state)));
    if (report->reason[0] != '\0') {
        add_attr(attrs, profiler, ".reason", string_value(report->reason));
    }
    if (report->interval_ns > 0) {
        add_attr(attrs, profiler, ".interval", int_value(report->interval_ns));
    }
    add_attr(attrs, profiler, ".samples", int_value(report->samples));
    add_attr(attrs, profiler, ".failed_walks", int_value(report->failed_walks));
    add_attr(attrs, profiler, ".thinned", int_value(report->thinned));
}

GArray *reports_to_attrs(const struct reports *reports)
{
    GArray *attrs = g_array_new(false, false, sizeof(struct event_attr));
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if (reports->of[profiler].state != POOL_PROFILER_OFF) {
            add_attrs(attrs, pool_profiler_name(profiler), &reports->of[profiler]);
        }
    }
    return attrs;
}

static Tailrace__Profiler *describe(const struct report *report, const char *name,
                                    struct arena *arena)
{
    Tailrace__Profiler *message = arena_alloc(arena, sizeof *message);
    tailrace__profiler__init(message);
    message->name = (char *)name;
    message->state = (char *)state_name(report->state);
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
