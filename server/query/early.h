/* Events that a search renders as it finds them, while their block is decoded, so that the page
 * need not decode it again. Any lane. */
#ifndef SERVER_QUERY_EARLY_H
#define SERVER_QUERY_EARLY_H

#include "server/query/selection.h"

struct early;

/* It takes about `most` events, and no more than a megabyte of them. */
struct early *early_new(size_t most, bool with_frames);
void early_free(struct early *early);

/* How many more it takes from one block. */
uint32_t early_room(struct early *early);
/* The selection has all its parts. */
void early_add(struct early *early, const struct selection *selection);

/* Once the search is over: the JSON of the event at that position, or NULL. */
const char *early_find(const struct early *early, uint64_t position);

#endif
