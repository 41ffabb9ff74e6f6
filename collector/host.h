/* What a collector says about its host, on events and to the server. Borrowed. */
#ifndef COLLECTOR_HOST_H
#define COLLECTOR_HOST_H

#include "proto/event.h"

#include <glib.h>

struct host {
    const char *name;
    const GArray *labels; /* Of struct event_label. */
};

/* What all of its processes have in common. */
static inline struct event_process host_process(const struct host *host)
{
    return (struct event_process){
        .host = text_of(host->name),
        .labels = (const struct event_label *)host->labels->data,
        .label_count = host->labels->len,
    };
}

#endif
