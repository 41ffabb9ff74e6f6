/* The spans that are open in running programs, as batches. For the drain thread, between rounds. */
#ifndef COLLECTOR_FLIGHT_LIVE_SPANS_H
#define COLLECTOR_FLIGHT_LIVE_SPANS_H

#include "collector/drain/drain.h"

/* Each event is a span whose `dur` is its age. The batch lasts for the call. */
typedef void live_spans_visitor(void *context, struct batch *spans);

/* All were open as the call began. `builder` is empty scratch space. */
void live_spans_visit(struct drain *drain, struct batch_builder *builder, live_spans_visitor *visit,
                      void *context);

#endif
