/* What other servers have written of a snapshot (proto/shared.proto). It is untrusted. No I/O. */
#ifndef SERVER_CONTROL_HEARSAY_H
#define SERVER_CONTROL_HEARSAY_H

#include "server/control/album.h"

/* As an item of the list. */
GBytes *hearsay_pack(const struct snapshot *snapshot);
/* NULL if it is damaged. */
struct snapshot *hearsay_unpack(GBytes *item);

/* Merges a SharedAnswers into one of the album's snapshots, and calls joined() for each host that
 * was new to it. False if it cannot be read, and nothing has changed. */
bool hearsay_merge(struct album *album, struct snapshot *snapshot, GBytes *value,
                   void (*joined)(void *context, const char *host), void *context);

#endif
