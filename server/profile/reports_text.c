/* The reports as JSON and as sentences. */
#include "server/profile/reports_table.h"

#include "common/base/json.h"
#include "common/base/units.h"

#include <inttypes.h>

enum {
    SENTENCES_MAX = 20
};

/* 0 for two that say the same. */
static int compare_contents(const struct report *left, const struct report *right)
{
    int order = (int)right->state - (int)left->state;
    order = order != 0 ? order : strcmp(left->profiler, right->profiler);
    return order != 0 ? order : strcmp(left->reason, right->reason);
}

static int compare_reports(const void *a, const void *b)
{
    const struct report *left = *(const struct report *const *)a;
    const struct report *right = *(const struct report *const *)b;
    int order = compare_contents(left, right);
    order = order != 0 ? order : strcmp(left->process->host, right->process->host);
    order = order != 0 ? order : strcmp(left->process->service, right->process->service);
    return order != 0 ? order
                      : (left->process->pid > right->process->pid) -
                            (left->process->pid < right->process->pid);
}

static GPtrArray *list_reports(const struct reports *reports)
{
    GPtrArray *list = g_ptr_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, reports->processes);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct process *process = value;
        for (guint i = 0; i < process->reports->len && !process->is_outside; i++) {
            g_ptr_array_add(list, &g_array_index(process->reports, struct report, i));
        }
    }
    g_ptr_array_sort(list, compare_reports);
    return list;
}

bool reports_are_empty(const struct reports *reports)
{
    g_autoptr(GPtrArray) list = list_reports(reports);
    return list->len == 0 && !reports->is_full;
}

static void write_unless_empty(struct json *json, const char *key, const char *value)
{
    if (*value != '\0') {
        json_string(json, key, value);
    }
}

static void write_report(struct json *json, const struct report *report)
{
    json_open_object(json, NULL);
    write_unless_empty(json, "host", report->process->host);
    write_unless_empty(json, "service", report->process->service);
    if (report->process->has_pid) {
        json_int(json, "pid", report->process->pid);
    }
    json_time(json, "time", report->time_ns);
    json_string(json, "profiler", report->profiler);
    json_string(json, "state", state_names[report->state]);
    write_unless_empty(json, "reason", report->reason);
    for (int figure = 0; figure < FIGURES; figure++) {
        if (report->figures[figure].type == VALUE_INT) {
            json_int(json, figure_names[figure], report->figures[figure].integer);
        }
    }
    json_close_object(json);
}

void reports_append_json(const struct reports *reports, GString *out)
{
    g_autoptr(GPtrArray) list = list_reports(reports);
    struct json *json = json_new(g_string_append(out, "\"profilers\":"));
    json_open_array(json, NULL);
    for (guint i = 0; i < MIN(list->len, REPORTS_LISTED_MAX); i++) {
        write_report(json, list->pdata[i]);
    }
    json_close_array(json);
    json_free(json);
    if (list->len > REPORTS_LISTED_MAX) {
        g_string_append_printf(out, ",\"more_profilers\":%u", list->len - REPORTS_LISTED_MAX);
    }
}

static char *describe(const struct report *report, guint others)
{
    const struct process *process = report->process;
    GString *sentence = g_string_new(NULL);
    g_string_printf(sentence, "the %s profiler is %s in %s", report->profiler,
                    state_names[report->state],
                    *process->service != '\0' ? process->service : "a process");
    if (process->has_pid) {
        g_string_append_printf(sentence, " (pid %" PRId64 ")", process->pid);
    }
    if (*process->host != '\0') {
        g_string_append_printf(sentence, " on %s", process->host);
    }
    struct value interval = report->figures[FIGURE_INTERVAL];
    if (interval.type == VALUE_INT && interval.integer > 0) {
        g_string_append_printf(sentence, " (a sample every %s)",
                               units_format_duration(interval.integer).text);
    }
    if (others > 0) {
        g_string_append_printf(sentence, " and %u more process%s", others, others > 1 ? "es" : "");
    }
    if (*report->reason != '\0') {
        g_string_append_printf(sentence, ": %s", report->reason);
    }
    return g_string_free(sentence, FALSE);
}

void reports_describe(const struct reports *reports, const char *profiler, enum reports_scope scope,
                      GPtrArray *sentences)
{
    g_autoptr(GPtrArray) list = list_reports(reports);
    guint count = 0;
    for (guint first = 0, end = 0; first < list->len; first = end) {
        const struct report *report = list->pdata[first];
        while (end < list->len && compare_contents(report, list->pdata[end]) == 0) {
            end++;
        }
        if ((scope == REPORTS_ALL || report->state != STATE_ON) &&
            (profiler == NULL || g_ascii_strcasecmp(profiler, report->profiler) == 0) &&
            count++ < SENTENCES_MAX) {
            g_ptr_array_add(sentences, describe(report, end - first - 1));
        }
    }
    if (count > SENTENCES_MAX) {
        g_ptr_array_add(sentences, g_strdup_printf("%u more reports of profilers are left out; "
                                                   "the filter name=profilers finds them",
                                                   count - SENTENCES_MAX));
    }
    if (reports->is_full) {
        g_ptr_array_add(sentences, g_strdup_printf("only %d processes' profilers were checked",
                                                   REPORTS_PROCESSES_MAX));
    }
}
