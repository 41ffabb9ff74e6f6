/* Reads OpenTelemetry's traces, logs and metrics, as docs/otlp.md describes. */
#ifndef COMMON_FORMATS_OTLP_READER_H
#define COMMON_FORMATS_OTLP_READER_H

#include "common/formats/reader.h"

enum otlp_signal {
    OTLP_TRACES,
    OTLP_LOGS,
    OTLP_METRICS,
};

/* Any number of requests, of any signals. It holds one resource's records at a time. */
file_reader otlp_read_json;
/* Whether a request in JSON may start with it. */
bool otlp_is_request_key(struct text key);

/* One request. Logs and points without a time get `now_ns`. */
bool otlp_read_protobuf(enum otlp_signal signal, struct text request, int64_t now_ns,
                        const struct event_sink *sink, struct error *err);

#endif
