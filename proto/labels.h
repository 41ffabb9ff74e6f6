/* Labels as people type them: `K=V,K=V`. */
#ifndef PROTO_LABELS_H
#define PROTO_LABELS_H

#include "common/base/error.h"
#include "proto/event.h"

/* Appends a `struct event_label` to `labels` for each item, pointing into `list`, which may be
 * NULL. Blanks around keys and values are dropped. An item that is not K=V fails the call, but the
 * others are still appended. */
bool labels_parse(const char *list, GArray *labels, struct error *err);

#endif
