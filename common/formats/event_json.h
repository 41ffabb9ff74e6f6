/* Writes events as the JSON objects of docs/events.md. */
#ifndef COMMON_FORMATS_EVENT_JSON_H
#define COMMON_FORMATS_EVENT_JSON_H

#include "proto/batch.h"

/* One thread at a time. It renders each dictionary entry of a batch once. */
struct event_json;

/* `with_frames` adds `frames` beside `stack`. */
struct event_json *event_json_new(bool with_frames);
/* Accepts NULL. */
void event_json_free(struct event_json *writer);

/* Call after each decode. The batch is borrowed until the next call. */
void event_json_begin(struct event_json *writer, struct batch *batch);

/* Appends one object, on one line. */
void event_json_append(struct event_json *writer, uint32_t row, GString *out);

enum event_part {
    EVENT_LABELS,
    EVENT_ATTRS,
    EVENT_STACK, /* For a writer without frames. */
    EVENT_SPANS,
};

/* For other formats: appends `lead` and the JSON of that field, or nothing if the event lacks it.
 */
void event_json_append_part(struct event_json *writer, uint32_t row, enum event_part part,
                            const char *lead, GString *out);

#endif
