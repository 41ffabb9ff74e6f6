/* Whose profiles those of a request are: a set of Pyroscope's labels, as a process. */
#ifndef COMMON_FORMATS_PYROSCOPE_SERIES_H
#define COMMON_FORMATS_PYROSCOPE_SERIES_H

#include "common/formats/reader.h"

struct pyroscope_series {
    const struct event_sink *sink;
    struct event_process process;
    struct text category;
    GArray *labels;
    size_t label_bytes;
};

/* `serial` differs for each series of a request, and is not 0. */
void pyroscope_series_init(struct pyroscope_series *series, uint64_t serial,
                           const struct event_sink *sink);
void pyroscope_series_clear(struct pyroscope_series *series);

/* Borrows both. */
bool pyroscope_series_label(struct pyroscope_series *series, struct text key, struct text value,
                            struct error *err);

/* An event_sink's add(), with the series as its context. It passes the event on as the series'. */
bool pyroscope_series_add(void *context, struct event *event, struct error *err);

enum {
    PYROSCOPE_UNPACKED_BYTES_MAX = 256 << 20 /* Of all the profiles in a request. */
};

/* Reads a file that is in memory and may be gzipped, and adds its size to `unpacked_bytes`. */
bool pyroscope_read_upload(file_reader *read, struct text file, const struct read_options *options,
                           const struct event_sink *sink, size_t *unpacked_bytes,
                           struct error *err);

#endif
