/* The parts of an event's JSON that a person is shown, as text that is not yet escaped. */
#ifndef CLIENTS_CLI_CLIENT_EVENT_VIEW_H
#define CLIENTS_CLI_CLIENT_EVENT_VIEW_H

#include "common/base/text.h"

enum view_field {
    VIEW_TIME,
    VIEW_KIND,
    VIEW_NAME,
    VIEW_CATEGORY,
    VIEW_DUR,
    VIEW_HOST,
    VIEW_SERVICE,
    VIEW_PID,
    VIEW_TID,
    VIEW_THREAD,
    VIEW_ATTRS, /* `key=value key="two words"`. */
    VIEW_VALUE,
    VIEW_UNIT,
    VIEW_TRACE,
    VIEW_STACK, /* The innermost few: `leaf < caller < ...`. */
    VIEW_UNFINISHED,
    VIEW_FIELDS,
};

/* A field that the event lacks is empty. */
struct event_view {
    GString *fields[VIEW_FIELDS];
};

void event_view_init(struct event_view *view);
void event_view_clear(struct event_view *view);

/* `json` is a well-formed object. */
void event_view_read(struct event_view *view, struct text json);

#endif
