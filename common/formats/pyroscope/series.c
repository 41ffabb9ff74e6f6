#include "common/formats/pyroscope/series.h"

#include "common/base/units.h"
#include "common/formats/decimal.h"
#include "common/formats/gunzip.h"

enum {
    LABELS_MAX = 256,
    LABEL_BYTES_MAX = 64 << 10, /* Of all. */
};

void pyroscope_series_init(struct pyroscope_series *series, uint64_t serial,
                           const struct event_sink *sink)
{
    *series = (struct pyroscope_series){
        .sink = sink,
        .process.serial = serial,
        .labels = g_array_new(FALSE, FALSE, sizeof(struct event_label)),
    };
}

void pyroscope_series_clear(struct pyroscope_series *series)
{
    g_array_unref(series->labels);
}

static void add_label(struct pyroscope_series *series, struct text key, struct text value)
{
    struct event_label label = {key, value};
    g_array_append_val(series->labels, label);
    series->process.labels = (const struct event_label *)series->labels->data;
    series->process.label_count = series->labels->len;
}

bool pyroscope_series_label(struct pyroscope_series *series, struct text key, struct text value,
                            struct error *err)
{
    series->label_bytes += key.size + value.size;
    if (series->labels->len == LABELS_MAX || series->label_bytes > LABEL_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "the labels are past the limit of %d, or of %s",
                         LABELS_MAX, units_format_size(LABEL_BYTES_MAX).text);
    }
    if (text_is(key, "service_name")) {
        series->process.service = value;
    } else if (text_is(key, "hostname") || text_is(key, "host")) {
        series->process.host = value;
    } else if (text_is(key, "pid") && decimal_read_integer(value, &series->process.pid)) {
        series->process.has_pid = true;
    } else if (text_is(key, "__name__")) {
        series->category = value;
    } else if (text_is(key, "__session_id__")) {
        /* It alone may tell two copies of a program apart. */
        add_label(series, text_of("session"), value);
    } else if (!text_starts_with(key, "__")) {
        add_label(series, key, value);
    }
    return true;
}

bool pyroscope_series_add(void *context, struct event *event, struct error *err)
{
    const struct pyroscope_series *series = context;
    event->process = series->process;
    event->category = event->category.size > 0 ? event->category : series->category;
    return sink_add(series->sink, event, err);
}

bool pyroscope_read_upload(file_reader *read, struct text file, const struct read_options *options,
                           const struct event_sink *sink, size_t *unpacked_bytes, struct error *err)
{
    g_autoptr(GString) buffer = g_string_new(NULL);
    if (!gunzip_all(&file, "the profile", PYROSCOPE_UNPACKED_BYTES_MAX, buffer, err)) {
        return false;
    }
    *unpacked_bytes += file.size;
    if (*unpacked_bytes > PYROSCOPE_UNPACKED_BYTES_MAX) {
        return error_set(err, ERROR_LIMIT, "unpacked, the profiles are past the limit of %s",
                         units_format_size(PYROSCOPE_UNPACKED_BYTES_MAX).text);
    }
    struct source source = source_of(file);
    return read(&source, options, sink, err);
}
