/* Answers the requests of control.proto, on the thread that drains. */
#ifndef COLLECTOR_CONTROL_REQUESTS_H
#define COLLECTOR_CONTROL_REQUESTS_H

#include "collector/flight/flight.h"
#include "collector/recordings/plan.h"
#include "collector/uplink/uplink.h"

/* The pointers are borrowed. */
struct requests {
    const char *url; /* These two as the flags gave them. */
    const char *categories;
    const struct host *host;
    struct drain *drain;
    struct outbox *outbox;
    struct uplink *uplink;
    const struct plan *plan;
    const struct flight *flight;
};

/* A control_answer, whose context is a struct requests. */
void requests_answer(void *context, const uint8_t *data, size_t size, GByteArray *out);

#endif
