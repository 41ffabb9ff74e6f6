/* What a collector says about its host, on events and to the server. Borrowed. */
#ifndef COLLECTOR_HOST_H
#define COLLECTOR_HOST_H

#include <glib.h>

struct host {
    const char *name;
    const GArray *labels; /* Of struct event_label. */
};

#endif
