/* Reads the bodies of Pyroscope's two push protocols, as docs/pyroscope.md describes. */
#ifndef COMMON_FORMATS_PYROSCOPE_READER_H
#define COMMON_FORMATS_PYROSCOPE_READER_H

#include "common/formats/reader.h"

/* The parameters of POST /ingest, and its Content-Type. Any may be NULL. */
struct pyroscope_request {
    char *name;
    char *from;
    char *until;
    char *format;
    char *sample_rate;
    char *units;
    char *content_type;
};

bool pyroscope_read_ingest(const struct pyroscope_request *request, struct text body,
                           int64_t now_ns, const struct event_sink *sink, struct error *err);
bool pyroscope_read_push(struct text body, bool is_json, int64_t now_ns,
                         const struct event_sink *sink, struct error *err);

#endif
