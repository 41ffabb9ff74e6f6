#include "server/rules/exposition.h"

#include "common/base/json.h"
#include "common/base/metrics.h"
#include "server/rules/rule.h"

#include <math.h>

#define DURATIONS "tailrace_rule_duration_seconds"
#define VALUES "tailrace_rule_value"
#define UNMEASURED "tailrace_rule_unmeasured_events_total"

static size_t count_series(const Tailrace__RuleCounts *rule)
{
    return rule->n_series + (rule->overflow != NULL);
}

static const Tailrace__RuleCounts__Series *series_at(const Tailrace__RuleCounts *rule, size_t index)
{
    return index < rule->n_series ? rule->series[index] : rule->overflow;
}

/* Leaves the braces open. */
static void begin_line(GString *out, const char *family, const char *suffix,
                       const Tailrace__RuleCounts *rule, const Tailrace__RuleCounts__Series *series)
{
    g_string_append(g_string_append(out, family), suffix);
    g_string_append(g_string_append(out, "{rule=\""), rule->name);
    g_string_append(g_string_append_c(out, '"'), series->labels);
}

static void end_line(GString *out, double value)
{
    metrics_append_value(g_string_append(out, "} "), value);
    g_string_append_c(out, '\n');
}

/* What follows the other labels on each bucket's line, up to the count. */
static GPtrArray *write_bounds(const Tailrace__RuleCounts *rule)
{
    GPtrArray *texts = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i <= rule->n_bounds; i++) {
        GString *text = g_string_new(",le=\"");
        metrics_append_value(text, i < rule->n_bounds ? rule->bounds[i] : INFINITY);
        g_ptr_array_add(texts, g_string_free(g_string_append(text, "\"} "), FALSE));
    }
    return texts;
}

static void write_histogram(GString *out, const char *family, const Tailrace__RuleCounts *rule,
                            const Tailrace__RuleCounts__Series *series, const GPtrArray *bounds)
{
    g_autoptr(GString) start = g_string_new(NULL);
    begin_line(start, family, "_bucket", rule, series);
    uint64_t count = 0;
    for (size_t i = 0; i < series->n_counts; i++) {
        count += series->counts[i];
        g_string_append(g_string_append_len(out, start->str, (gssize)start->len), bounds->pdata[i]);
        json_append_int(out, (int64_t)count);
        g_string_append_c(out, '\n');
    }
    double sum = (double)series_saved_sum(series) + series->real_sum;
    begin_line(out, family, "_sum", rule, series);
    end_line(out, rule->is_duration ? sum / NS_PER_SECOND : sum);
    begin_line(out, family, "_count", rule, series);
    end_line(out, (double)count);
}

static void write_histograms(GString *out, const GPtrArray *rules, bool are_durations)
{
    const char *family = are_durations ? DURATIONS : VALUES;
    metrics_declare(out, METRIC_HISTOGRAM, family,
                    are_durations ? "The durations of the events that match a rule."
                                  : "A field of the events that match a rule.");
    for (size_t i = 0; i < rules->len; i++) {
        const Tailrace__RuleCounts *rule = rules->pdata[i];
        if ((bool)rule->is_duration != are_durations) {
            continue;
        }
        g_autoptr(GPtrArray) bounds = write_bounds(rule);
        for (size_t at = 0; at < count_series(rule); at++) {
            write_histogram(out, family, rule, series_at(rule, at), bounds);
        }
    }
}

static void write_unmeasured(GString *out, const GPtrArray *rules)
{
    metrics_declare(out, METRIC_COUNTER, UNMEASURED,
                    "Matches that have no finite number to measure.");
    for (size_t i = 0; i < rules->len; i++) {
        const Tailrace__RuleCounts *rule = rules->pdata[i];
        for (size_t at = 0; at < count_series(rule); at++) {
            begin_line(out, UNMEASURED, "", rule, series_at(rule, at));
            end_line(out, (double)series_at(rule, at)->unmeasured);
        }
    }
}

enum figure {
    FIGURE_OVERFLOW,
    FIGURE_RETIRED,
    FIGURE_MISSED,
    FIGURE_LAG,
    FIGURE_SERIES,
    FIGURE_MAX_SERIES,
    FIGURE_START,
    FIGURES,
};

static const struct {
    enum metric_type type;
    const char *name;
    const char *help;
} figures[FIGURES] = {
    [FIGURE_OVERFLOW] = {METRIC_COUNTER, "tailrace_rule_overflow_events_total",
                         "Matches that went to the overflow series."},
    [FIGURE_RETIRED] = {METRIC_COUNTER, "tailrace_rule_retired_events_total",
                        "Matches of series that were retired."},
    [FIGURE_MISSED] = {METRIC_COUNTER, "tailrace_rule_missed_events_total",
                       "Events that retention or damage took before the rule read them."},
    [FIGURE_LAG] = {METRIC_GAUGE, "tailrace_rule_lag_events",
                    "Stored events that the rule does not show yet."},
    [FIGURE_SERIES] = {METRIC_GAUGE, "tailrace_rule_series",
                       "Combinations of labels that have a series."},
    [FIGURE_MAX_SERIES] = {METRIC_GAUGE, "tailrace_rule_max_series",
                           "The cap on the rule's series."},
    [FIGURE_START] = {METRIC_GAUGE, "tailrace_rule_start_timestamp_seconds",
                      "Since when the rule has counted."},
};

static double read_figure(const Tailrace__RuleCounts *rule, enum figure figure,
                          const struct store_positions *ends)
{
    switch (figure) {
    case FIGURE_OVERFLOW:
        return rule->overflow == NULL ? 0 : (double)series_saved_events(rule->overflow);
    case FIGURE_RETIRED:
        return (double)rule->retired;
    case FIGURE_MISSED:
        return (double)rule->missed;
    case FIGURE_LAG:
        return (double)rule_saved_lag(rule, ends);
    case FIGURE_SERIES:
        return (double)rule->n_series;
    case FIGURE_MAX_SERIES:
        return rule->max_series;
    default:
        return (double)rule->since_ns / NS_PER_SECOND;
    }
}

void exposition_write(GString *out, const GPtrArray *rules, const struct store_positions *ends)
{
    if (rules->len == 0) {
        return;
    }
    write_histograms(out, rules, true);
    write_histograms(out, rules, false);
    write_unmeasured(out, rules);
    for (enum figure figure = 0; figure < FIGURES; figure++) {
        metrics_declare(out, figures[figure].type, figures[figure].name, figures[figure].help);
        for (size_t i = 0; i < rules->len; i++) {
            const Tailrace__RuleCounts *rule = rules->pdata[i];
            metrics_sample(out, figures[figure].name, METRICS_LABELS("rule", rule->name),
                           read_figure(rule, figure, ends));
        }
    }
}
