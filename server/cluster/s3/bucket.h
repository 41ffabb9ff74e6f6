/* The objects under one prefix of an S3 bucket. Any thread; every request waits for the network,
 * for a bounded time.
 *
 * A failure is ERROR_NOT_FOUND for an object that is not there, ERROR_INVALID where S3 refuses the
 * settings or the credentials, and ERROR_BUSY for what may pass. Its message names S3 and the
 * cause, and has no secret. */
#ifndef SERVER_CLUSTER_S3_BUCKET_H
#define SERVER_CLUSTER_S3_BUCKET_H

#include "common/base/error.h"

#include <glib.h>
#include <stdint.h>

struct bucket;

/* Takes the URL of --s3, and the keys from the environment. It sends nothing yet. */
struct bucket *bucket_new(const char *url, struct error *err);
/* Accepts NULL. */
void bucket_free(struct bucket *bucket);

/* BUCKET or BUCKET/PREFIX, which is the same through any endpoint. */
const char *bucket_location(const struct bucket *bucket);
/* Finds out whether it can be used, and makes the bucket if there is none. */
bool bucket_check(struct bucket *bucket, struct error *err);
/* Makes the requests under way, and all later ones, fail at once. */
void bucket_cancel(struct bucket *bucket);

/* A key has only letters, digits, '-', '.' and '/', and is relative to the prefix. */

bool bucket_put(struct bucket *bucket, const char *key, const void *data, size_t size,
                struct error *err);
/* The first `bytes` of a file. */
bool bucket_put_file(struct bucket *bucket, const char *key, int fd, uint64_t bytes,
                     struct error *err);
/* Sets `out` to exactly these bytes of the object, or fails. */
bool bucket_get(struct bucket *bucket, const char *key, uint64_t offset, size_t bytes,
                GByteArray *out, struct error *err);
/* The same for all of it. One of more than `bytes_max` is ERROR_LIMIT. */
bool bucket_get_all(struct bucket *bucket, const char *key, size_t bytes_max, GByteArray *out,
                    struct error *err);
/* Succeeds if it is not there. */
bool bucket_delete(struct bucket *bucket, const char *key, struct error *err);
/* All keys that begin so. The array frees them. */
GPtrArray *bucket_list(struct bucket *bucket, const char *start, struct error *err);

/* Appends families for /metrics. */
void bucket_write_metrics(struct bucket *bucket, GString *out);

#endif
