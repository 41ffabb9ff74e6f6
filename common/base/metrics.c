#include "common/base/metrics.h"

#include "common/base/clock.h"
#include "common/base/json.h"

#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

/* Up to here every whole number is a double. */
#define EXACT_MAX 0x1p53

void metrics_append_escaped(GString *out, char byte)
{
    if (byte == '\n' || byte == '\\' || byte == '"') {
        g_string_append_c(out, '\\');
    }
    g_string_append_c(out, byte == '\n' ? 'n' : byte);
}

/* Help text escapes no quote. */
static void append_escaped(GString *out, const char *text, bool is_quoted)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    for (const char *at = valid; *at != '\0'; at++) {
        if (*at == '"' && !is_quoted) {
            g_string_append_c(out, *at);
        } else {
            metrics_append_escaped(out, *at);
        }
    }
}

void metrics_append_value(GString *out, double value)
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
    metrics_append_value(out, value);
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

/* The process. */

/* Of /proc/self/stat, counted from the one after the command's name. */
enum {
    STAT_START_TICKS = 19,
    STAT_VIRTUAL_BYTES = 20,
    STAT_RESIDENT_PAGES = 21,
};

static void write_stat(GString *out)
{
    g_autofree char *stat = NULL;
    if (!g_file_get_contents("/proc/self/stat", &stat, NULL, NULL)) {
        return;
    }
    g_auto(GStrv) fields = g_strsplit(strrchr(stat, ')') + strlen(") "), " ", -1);
    metrics_gauge(out, "process_resident_memory_bytes", "Resident memory.",
                  g_ascii_strtod(fields[STAT_RESIDENT_PAGES], NULL) * getpagesize());
    metrics_gauge(out, "process_virtual_memory_bytes", "Virtual memory.",
                  g_ascii_strtod(fields[STAT_VIRTUAL_BYTES], NULL));
    /* In whole seconds, or it would differ from scrape to scrape and look like a restart. */
    int64_t boot_seconds = (clock_wall_ns() - clock_read_ns(CLOCK_BOOTTIME)) / NS_PER_SECOND;
    double ticks = g_ascii_strtod(fields[STAT_START_TICKS], NULL);
    metrics_gauge(out, "process_start_time_seconds", "When the process started, since 1970.",
                  (double)boot_seconds + ticks / (double)sysconf(_SC_CLK_TCK));
}

static void write_descriptors(GString *out)
{
    g_autoptr(GDir) directory = g_dir_open("/proc/self/fd", 0, NULL);
    if (directory != NULL) {
        double count = -1; /* One is the directory's. */
        while (g_dir_read_name(directory) != NULL) {
            count++;
        }
        metrics_gauge(out, "process_open_fds", "Open file descriptors.", count);
    }
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    metrics_gauge(out, "process_max_fds", "The limit on open file descriptors.",
                  (double)limit.rlim_cur);
}

void metrics_write_process(GString *out)
{
    metrics_counter(out, "process_cpu_seconds_total", "User and system CPU time.",
                    clock_seconds(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID)));
    write_stat(out);
    write_descriptors(out);
}

/* Timings. */

static const double timing_bounds[METRICS_TIMING_BOUNDS] = {
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
    0.1,    0.25,    0.5,    1,     2.5,    5,     10,   30};

void metrics_timing_add(struct metrics_timing *timing, int64_t took_ns)
{
    double seconds = clock_seconds(took_ns);
    size_t bucket = 0;
    while (bucket < METRICS_TIMING_BOUNDS && seconds > timing_bounds[bucket]) {
        bucket++;
    }
    timing->counts[bucket]++;
    timing->sum_ns += (double)took_ns;
}

void metrics_timing_write(GString *out, const char *name, const char *help,
                          const struct metrics_timing *timing)
{
    metrics_declare(out, METRIC_HISTOGRAM, name, help);
    uint64_t count = 0;
    for (size_t i = 0; i <= METRICS_TIMING_BOUNDS; i++) {
        count += timing->counts[i];
        g_string_append_printf(out, "%s_bucket{le=\"", name);
        metrics_append_value(out, i < METRICS_TIMING_BOUNDS ? timing_bounds[i] : INFINITY);
        g_string_append_printf(out, "\"} %" G_GUINT64_FORMAT "\n", count);
    }
    g_autofree char *sum_name = g_strconcat(name, "_sum", NULL);
    metrics_sample(out, sum_name, NULL, timing->sum_ns / NS_PER_SECOND);
    g_string_append_printf(out, "%s_count %" G_GUINT64_FORMAT "\n", name, count);
}
