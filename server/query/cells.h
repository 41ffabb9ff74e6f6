/* The values that selected events have of a field that is not in the dictionary. */
#ifndef SERVER_QUERY_CELLS_H
#define SERVER_QUERY_CELLS_H

#include "server/query/selection.h"

/* Starts zeroed. Cell i is of the selection's row i. A string is an index into the batch's. */
struct cells {
    uint8_t *types; /* Of enum value_type. */
    uint64_t *bits;
    size_t capacity;
};

void cells_release(struct cells *cells);

/* The field is `dur`, `value` or an attribute. */
void cells_gather(struct cells *cells, const struct named_field *field,
                  const struct selection *selection);

/* The attribute's column, if it has only one and all the batch's events are in it. Else NULL. */
const struct batch_attr *cells_find_dense(const struct named_field *field,
                                          const struct batch *batch);

#endif
