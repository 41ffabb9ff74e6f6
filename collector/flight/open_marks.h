/* A snapshot's `span.open` marks, from when they are made until they are shipped. */
#ifndef COLLECTOR_FLIGHT_OPEN_MARKS_H
#define COLLECTOR_FLIGHT_OPEN_MARKS_H

#include "collector/flight/excerpt.h"

/* Starts as zeros. */
struct open_marks {
    GQueue batches; /* Of struct encoded_batch, each one allocation with its bytes. */
    size_t bytes;
};

struct open_marks_order {
    uint64_t snapshot;
    struct window window;
    const struct where *where;
    size_t batch_bytes;
    struct batch_builder *builder; /* Empty scratch space. */
};

/* Adds a mark for each of live_spans.h's spans that belongs in the snapshot. */
void open_marks_add(struct open_marks *marks, const struct open_marks_order *order,
                    struct batch *spans);

/* The oldest batch, or NULL. */
const struct encoded_batch *open_marks_first(struct open_marks *marks);
void open_marks_drop_first(struct open_marks *marks);
void open_marks_clear(struct open_marks *marks);

#endif
