#include "common/base/metrics.h"

#include "common/base/json.h"

#include <math.h>

/* Up to here every whole number is a double. */
#define EXACT_MAX 0x1p53

/* Help text escapes no quote. */
static void append_escaped(GString *out, const char *text, bool is_quoted)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    for (const char *at = valid; *at != '\0'; at++) {
        if (*at == '\n' || *at == '\\' || (*at == '"' && is_quoted)) {
            g_string_append_c(out, '\\');
        }
        g_string_append_c(out, *at == '\n' ? 'n' : *at);
    }
}

static void append_value(GString *out, double value)
{
    if (isnan(value)) {
        g_string_append(out, "NaN");
    } else if (isinf(value)) {
        g_string_append(out, value > 0 ? "+Inf" : "-Inf");
    } else if (value == trunc(value) && fabs(value) <= EXACT_MAX) {
        json_append_int(out, (int64_t)value);
    } else {
        json_append_double(out, value);
    }
}

void metrics_declare(GString *out, enum metric_type type, const char *name, const char *help)
{
    static const char *const types[] = {
        [METRIC_COUNTER] = "counter", [METRIC_GAUGE] = "gauge", [METRIC_HISTOGRAM] = "histogram"};
    g_string_append_printf(out, "# HELP %s ", name);
    append_escaped(out, help, false);
    g_string_append_printf(out, "\n# TYPE %s %s\n", name, types[type]);
}

void metrics_sample(GString *out, const char *name, const char *const *labels, double value)
{
    g_string_append(out, name);
    for (const char *const *label = labels; label != NULL && *label != NULL; label += 2) {
        g_string_append_c(out, label == labels ? '{' : ',');
        g_string_append(out, label[0]);
        g_string_append(out, "=\"");
        append_escaped(out, label[1], true);
        g_string_append(out, label[2] == NULL ? "\"}" : "\"");
    }
    g_string_append_c(out, ' ');
    append_value(out, value);
    g_string_append_c(out, '\n');
}

void metrics_counter(GString *out, const char *name, const char *help, double value)
{
    metrics_declare(out, METRIC_COUNTER, name, help);
    metrics_sample(out, name, NULL, value);
}

void metrics_gauge(GString *out, const char *name, const char *help, double value)
{
    metrics_declare(out, METRIC_GAUGE, name, help);
    metrics_sample(out, name, NULL, value);
}
