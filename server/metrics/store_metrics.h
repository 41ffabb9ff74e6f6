/* The families of /metrics that come from the store. Any thread; neither waits for the disk. */
#ifndef SERVER_METRICS_STORE_METRICS_H
#define SERVER_METRICS_STORE_METRICS_H

#include "server/store/store.h"

void store_metrics_write(GString *out, struct store *store);
/* `connected` is a set of names. */
void store_metrics_write_hosts(GString *out, struct store *store, GHashTable *connected,
                               int64_t now_ns);

#endif
