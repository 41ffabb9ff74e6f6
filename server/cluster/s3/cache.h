/* Keeps the parts of the bucket's objects that were read last, on the local disk. Objects never
 * change. Any thread; a read may wait for the disk and the network. */
#ifndef SERVER_CLUSTER_S3_CACHE_H
#define SERVER_CLUSTER_S3_CACHE_H

#include "server/cluster/s3/bucket.h"

struct cache;

/* Makes the directory, which is its own, and empties it. Borrows the bucket. */
struct cache *cache_open(const char *path, uint64_t limit_bytes, struct bucket *bucket,
                         struct error *err);
/* Accepts NULL. */
void cache_free(struct cache *cache);

/* As bucket_get(), for a part within the object's `object_bytes`. It never fails for a local disk
 * that is full, broken or wiped. */
bool cache_read(struct cache *cache, const char *key, uint64_t object_bytes, uint64_t offset,
                size_t bytes, GByteArray *out, struct error *err);

/* Appends families for /metrics. */
void cache_write_metrics(struct cache *cache, GString *out);

#endif
