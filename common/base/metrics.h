/* Writes Prometheus's text format to a string. A family is declared once, and its samples follow.
 */
#ifndef COMMON_BASE_METRICS_H
#define COMMON_BASE_METRICS_H

#include "common/base/text.h"

#include <stdint.h>

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* For metrics_sample(): key, value, key, value. */
#define METRICS_LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM,
};

void metrics_declare(GString *out, enum metric_type type, const char *name, const char *help);
/* `labels` is key, value, ..., NULL; or NULL. Keys must be valid names. Values may be any bytes. */
void metrics_sample(GString *out, const char *name, const char *const *labels, double value);

/* A family of one sample without labels. */
void metrics_counter(GString *out, const char *name, const char *help, double value);
void metrics_gauge(GString *out, const char *name, const char *help, double value);

/* For writers that lay out their own lines. The first takes one byte of a label's value. */
void metrics_append_escaped(GString *out, char byte);
void metrics_append_value(GString *out, double value);

/* The process_* families of Prometheus's own clients. It reads /proc. */
void metrics_write_process(GString *out);

enum {
    METRICS_TIMING_BOUNDS = 17 /* From 100us to 30s. */
};

/* How long something took, each time. Starts zeroed. */
struct metrics_timing {
    uint64_t counts[METRICS_TIMING_BOUNDS + 1];
    double sum_ns;
};

void metrics_timing_add(struct metrics_timing *timing, int64_t took_ns);
/* A family of one histogram, in seconds. */
void metrics_timing_write(GString *out, const char *name, const char *help,
                          const struct metrics_timing *timing);

#endif
