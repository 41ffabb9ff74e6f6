/* Turns a JSON object with the fields of docs/events.md into an event. */
#ifndef COMMON_FORMATS_EVENT_READER_H
#define COMMON_FORMATS_EVENT_READER_H

#include "common/formats/json_tree.h"
#include "proto/event.h"

/* One thread at a time. It holds the lists of the last event. */
struct event_reader;

struct event_reader *event_reader_new(void);
void event_reader_free(struct event_reader *reader);

/* Checks each field, but not that the kind has all it needs. `event` borrows from the object's
 * tree, and from the reader until the next call. */
bool event_reader_read(struct event_reader *reader, const struct json_node *object, int64_t now_ns,
                       struct event *event, struct error *err);

/* Whether that has just failed on a field which no event has. */
bool event_reader_met_unknown_field(const struct event_reader *reader);

/* Whether the event has what its kind needs, as a span does a `dur`. */
bool event_reader_check_kind(const struct event *event, struct error *err);

/* Whether an event has a field of that name, in any case. */
bool event_reader_knows(struct text key);

#endif
