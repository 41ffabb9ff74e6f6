/* Turns a closed segment of a partition's tail into an object. It waits for the disk and S3. */
#ifndef SERVER_CLUSTER_UPKEEP_UPLOAD_H
#define SERVER_CLUSTER_UPKEEP_UPLOAD_H

#include "server/cluster/state.h"

/* Returns it as a manifest lists it, for message_free(). Fails with
 * ERROR_NOT_FOUND if its frames are no longer in the tail. */
Tailrace__ManifestSegment *upload_segment(struct cluster *cluster, struct partition *partition,
                                          const struct store_segment *source, uint64_t generation,
                                          struct error *err);

#endif
