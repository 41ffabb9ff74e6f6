/* Reads events from JSON objects, one to a line, as docs/events.md describes them. */
#ifndef COMMON_FORMATS_NDJSON_H
#define COMMON_FORMATS_NDJSON_H

#include "common/base/error.h"
#include "proto/event.h"

enum {
    NDJSON_LINE_BYTES_MAX = 1 << 20 /* For lines that are taken as they come. */
};

/* One thread at a time. */
struct ndjson;

struct ndjson *ndjson_new(void);
/* Accepts NULL. */
void ndjson_free(struct ndjson *reader);

enum ndjson_result {
    NDJSON_EVENT,
    NDJSON_BLANK,
    NDJSON_BAD, /* `err` gives the cause; the caller adds the line's number. */
};

/* The caller bounds the line. A leading BOM and a trailing CR or LF are ignored. An event without a
 * time gets `now_ns`. One past BATCH_EVENT_BYTES_MAX is bad. What `event` points at lasts until the
 * next call. */
enum ndjson_result ndjson_read_line(struct ndjson *reader, struct text line, int64_t now_ns,
                                    struct event *event, struct error *err);
/* Whether the last line that was a JSON object had a field which no event has. */
bool ndjson_met_unknown_field(const struct ndjson *reader);

#endif
