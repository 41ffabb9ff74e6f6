/* A point of a gauge or a sum becomes a counter, and one of a histogram becomes two. */
#include "common/formats/otlp/maker.h"

enum {
    FLAG_NO_VALUE = 1
};

/* What the points of every kind have. */
struct point {
    const Tailrace__Otlp__Metric *metric;
    Tailrace__Otlp__Temporality temporality;
    uint64_t time_ns;
    bool has_value;
    Tailrace__Otlp__Attribute *const *attributes;
    size_t attribute_count;
};

#define POINT_OF(metric, series, source)                                                           \
    ((struct point){metric, (series)->aggregation_temporality, (source)->time_unix_nano,           \
                    ((source)->flags & FLAG_NO_VALUE) == 0, (source)->attributes,                  \
                    (source)->n_attributes})

static bool skips_point(const struct otlp_maker *maker, const struct point *point)
{
    const char *cause = point->time_ns > INT64_MAX ? "points with a time past the year 2262" : NULL;
    return otlp_skips(maker, point->has_value ? cause : "points without a value");
}

static bool give_counter(struct otlp_maker *maker, const struct point *point, const char *suffix,
                         struct text unit, struct value value, struct error *err)
{
    struct event counter;
    otlp_begin(maker, &counter, EVENT_COUNTER, point->attributes, point->attribute_count);
    counter.time_ns = point->time_ns > 0 ? (int64_t)point->time_ns : maker->now_ns;
    counter.name = protobuf_text(point->metric->name);
    counter.value = value;
    counter.unit = text_is(unit, "1") ? text_of("") : unit; /* OTLP's way to say none. */
    if (suffix != NULL) {
        text_append_utf8(g_string_truncate(maker->json, 0), counter.name);
        g_string_append(maker->json, suffix);
        counter.name = otlp_keep_json(maker);
    }
    if (point->temporality == TAILRACE__OTLP__TEMPORALITY__AGGREGATION_TEMPORALITY_DELTA) {
        attr_list_add_text(&maker->attrs, "otel.temporality", text_of("delta"));
    } else if (point->temporality ==
               TAILRACE__OTLP__TEMPORALITY__AGGREGATION_TEMPORALITY_CUMULATIVE) {
        attr_list_add_text(&maker->attrs, "otel.temporality", text_of("cumulative"));
    }
    return otlp_give(maker, &counter, err);
}

static bool read_numbers(struct otlp_maker *maker, const Tailrace__Otlp__Metric *metric,
                         const Tailrace__Otlp__Numbers *series, struct error *err)
{
    for (size_t i = 0; series != NULL && i < series->n_data_points; i++) {
        const Tailrace__Otlp__Numbers__Point *source = series->data_points[i];
        struct point point = POINT_OF(metric, series, source);
        point.has_value &= source->has_as_int || source->has_as_double;
        struct value value = source->has_as_int
                                 ? (struct value){VALUE_INT, .integer = source->as_int}
                                 : (struct value){VALUE_DOUBLE, .real = source->as_double};
        if (!skips_point(maker, &point) &&
            !give_counter(maker, &point, NULL, protobuf_text(metric->unit), value, err)) {
            return false;
        }
    }
    return true;
}

/* `sum` is NULL if it has none. */
static bool give_totals(struct otlp_maker *maker, struct point point, uint64_t count,
                        const double *sum, struct error *err)
{
    struct value counted = {VALUE_INT, .integer = (int64_t)MIN(count, INT64_MAX)};
    if (skips_point(maker, &point)) {
        return true;
    }
    return give_counter(maker, &point, ".count", text_of(""), counted, err) &&
           (sum == NULL || give_counter(maker, &point, ".sum", protobuf_text(point.metric->unit),
                                        (struct value){VALUE_DOUBLE, .real = *sum}, err));
}

static bool read_histograms(struct otlp_maker *maker, const Tailrace__Otlp__Metric *metric,
                            struct error *err)
{
    bool is_read = true;
    const Tailrace__Otlp__Histogram *plain = metric->histogram;
    for (size_t i = 0; is_read && plain != NULL && i < plain->n_data_points; i++) {
        const Tailrace__Otlp__Histogram__Point *source = plain->data_points[i];
        is_read = give_totals(maker, POINT_OF(metric, plain, source), source->count,
                              source->has_sum ? &source->sum : NULL, err);
    }
    const Tailrace__Otlp__ExponentialHistogram *scaled = metric->exponential_histogram;
    for (size_t i = 0; is_read && scaled != NULL && i < scaled->n_data_points; i++) {
        const Tailrace__Otlp__ExponentialHistogram__Point *source = scaled->data_points[i];
        is_read = give_totals(maker, POINT_OF(metric, scaled, source), source->count,
                              source->has_sum ? &source->sum : NULL, err);
    }
    return is_read;
}

bool otlp_read_metric(struct otlp_maker *maker, const ProtobufCMessage *record, struct error *err)
{
    const Tailrace__Otlp__Metric *metric = (const Tailrace__Otlp__Metric *)record;
    for (size_t i = 0; metric->summary != NULL && i < metric->summary->n_data_points; i++) {
        (void)otlp_skips(maker, "points of summaries; gauges, sums and histograms are taken");
    }
    if (metric->gauge == NULL && metric->sum == NULL && metric->histogram == NULL &&
        metric->exponential_histogram == NULL && metric->summary == NULL) {
        return otlp_skips(maker, "metrics of no known type");
    }
    return read_numbers(maker, metric, metric->gauge, err) &&
           read_numbers(maker, metric, metric->sum, err) && read_histograms(maker, metric, err);
}
