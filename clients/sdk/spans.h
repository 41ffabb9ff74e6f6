/* Spans that nest on one thread. An open span is a record in the lane's slot, where the collector
 * finds it if the program dies; ending it copies the record to a page. */
#ifndef CLIENTS_SDK_SPANS_H
#define CLIENTS_SDK_SPANS_H

#include "clients/sdk/lane.h"

/* Publishes an open span's record. The caller then forgets the span, and only after that returns
 * the pen; see POOL_FLAG_ENDING. */
void spans_publish(struct lane *lane, struct pool_record *open, uint64_t end_ticks, uint8_t flags);

/* Ends the spans above the slot offset `kept` as unfinished. */
void spans_abandon_down_to(struct lane *lane, uint32_t kept);

#endif
