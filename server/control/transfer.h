/* Adds the rules, recordings, triggers and snapshots of a single server to a cluster. */
#ifndef SERVER_CONTROL_TRANSFER_H
#define SERVER_CONTROL_TRANSFER_H

#include "server/store/store.h"

/* Of those that were added. */
struct transfer_counts {
    size_t rules;
    size_t recordings;
    size_t triggers;
    size_t snapshots;
};

/* Reads the directory, and changes nothing there. The store is a shared one, whose other servers
 * may be running. A name or an id that the cluster has already stays as it is, so after a failure,
 * or after none, it can be called again. Rules begin to count at the end of the cluster's log, and
 * the snapshots are listed as its newest. It waits for the disk and the network. */
bool transfer_kept(struct store *store, const char *data_dir, struct transfer_counts *counts,
                   struct error *err);

#endif
