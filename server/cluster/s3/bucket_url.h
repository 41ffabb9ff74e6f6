/* The text of --s3: http(s)://ENDPOINT/BUCKET[/PREFIX]. */
#ifndef SERVER_CLUSTER_S3_BUCKET_URL_H
#define SERVER_CLUSTER_S3_BUCKET_URL_H

#include "common/base/error.h"

struct bucket_url {
    char *endpoint; /* Scheme, host and port. */
    char *name;
    char *prefix; /* Decoded. It is empty or ends in a slash. */
};

/* Clear `url` after a failure too. */
bool bucket_url_parse(const char *text, struct bucket_url *url, struct error *err);
void bucket_url_clear(struct bucket_url *url);

#endif
