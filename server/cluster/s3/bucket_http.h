/* One signed HTTP request to S3 at a time for each caller, over connections that are kept. Any
 * thread. */
#ifndef SERVER_CLUSTER_S3_BUCKET_HTTP_H
#define SERVER_CLUSTER_S3_BUCKET_HTTP_H

#include "server/cluster/s3/bucket_keys.h"

#include <stdint.h>

struct bucket_http;

/* The start of `data` or, if that is NULL, of a file. */
struct bucket_body {
    const void *data;
    int fd;
    uint64_t bytes;
    /* S3 stores it only if it has both. */
    char sha256[65];
    char md5[25];
};

struct bucket_request {
    const char *method;
    const char *target;             /* Path and query, encoded and sorted as signing wants them. */
    const struct bucket_body *body; /* May be NULL. */
    /* The body of a success goes to `out`: all of it, or `bytes` from `offset`. */
    GByteArray *out; /* May be NULL. */
    bool is_range;
    uint64_t offset;
    size_t bytes; /* Without a range, the most. */
};

enum bucket_outcome {
    BUCKET_ANSWERED,
    BUCKET_TOO_LARGE,
    BUCKET_BROKEN,    /* Another try may fare better. */
    BUCKET_UNTRUSTED, /* TLS is set up wrongly. */
    BUCKET_ABANDONED, /* By this side. */
};

struct bucket_answer {
    enum bucket_outcome outcome;
    char cause[256]; /* Unless it was answered. */
    long status;
    char region[65];    /* Where S3 says that the bucket is; may be empty. */
    GString *complaint; /* The start of the body of any status but success. The caller's. */
};

/* Borrows both. */
struct bucket_http *bucket_http_new(const char *endpoint, const struct bucket_keys *keys,
                                    struct error *err);
/* Accepts NULL. */
void bucket_http_free(struct bucket_http *http);

/* Reads all of the body, to fill in its digests. */
bool bucket_http_digest(struct bucket_http *http, struct bucket_body *body, struct error *err);
/* Gives up once no byte has moved for `silence_ms`. */
void bucket_http_send(struct bucket_http *http, const struct bucket_request *request,
                      int silence_ms, struct bucket_answer *answer);
/* Ends early if cancelled. */
void bucket_http_pause(struct bucket_http *http, int ms);
/* Abandons the requests under way and all later ones. */
void bucket_http_cancel(struct bucket_http *http);

#endif
