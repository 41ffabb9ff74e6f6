/* Makes frames of the events of one request, on a worker. */
#ifndef SERVER_PUSH_FRAMER_H
#define SERVER_PUSH_FRAMER_H

#include "server/control/sentry.h"
#include "server/import/intake.h"

struct framer {
    struct batch_builder *builder; /* Borrowed, and empty before and after. */
    struct sentry *sentry;         /* Is shown the events. */
    struct intake intake;
    size_t bytes_max;
    GByteArray *frames; /* One after another, without names. */
    size_t frame_count;
};

/* An event_sink's add(), with the framer as its context. */
bool framer_add(void *context, struct event *event, struct error *err);
/* Makes the last frame. */
bool framer_finish(struct framer *framer, struct error *err);

#endif
