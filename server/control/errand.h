/* Work that must be judged against all the snapshots that any server has taken. For the HTTP
 * thread. */
#ifndef SERVER_CONTROL_ERRAND_H
#define SERVER_CONTROL_ERRAND_H

#include "common/base/error.h"

#include <glib.h>
#include <stdint.h>

/* Part of the object that it works for. Set the first three, and zero the rest. */
struct errand {
    /* Returns true if it is done, and may then have freed the errand. Otherwise it is called again
     * once the snapshots that it has proposed are taken, or have been turned down. */
    bool (*run)(void *context);
    /* NATS is away, or the server is stopping. Returns true likewise to give up. NULL waits on. */
    bool (*fail)(void *context, const struct error *failure);
    void *context;

    GList *link;    /* Its place in the ledger's queue, or NULL. */
    uint64_t round; /* The first in which it may run. */
};

#endif
