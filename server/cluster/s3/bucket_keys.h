/* What the AWS_* variables say. */
#ifndef SERVER_CLUSTER_S3_BUCKET_KEYS_H
#define SERVER_CLUSTER_S3_BUCKET_KEYS_H

#include "common/base/error.h"

#include <glib.h>

#define BUCKET_DEFAULT_REGION "us-east-1"

/* All but the region may be NULL. */
struct bucket_keys {
    char *id; /* Without one, requests are not signed. */
    char *secret;
    char *token;
    char *region;
    char *ca_path;
};

/* Clear `keys` after a failure too. */
bool bucket_keys_read(struct bucket_keys *keys, struct error *err);
void bucket_keys_clear(struct bucket_keys *keys);

/* Takes the secrets out of a text that came from S3. */
void bucket_keys_hide(const struct bucket_keys *keys, GString *text);

#endif
