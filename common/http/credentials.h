/* How a client proves who it is, and whom it trusts. */
#ifndef COMMON_HTTP_CREDENTIALS_H
#define COMMON_HTTP_CREDENTIALS_H

#include "common/base/error.h"

/* The strings are borrowed, and each may be NULL. At most one of the first two is set. */
struct credentials {
    const char *token;
    const char *token_path;
    const char *ca_path;
    bool is_own_server; /* This process holds the port, so its certificate needs no checking. */
};

/* Reads the token's file anew. Sets `*token`, for g_free(), to NULL if there is no token. A
 * failure is ERROR_INVALID. */
bool credentials_read_token(const struct credentials *credentials, char **token, struct error *err);

/* ERROR_INVALID, for a URL that cannot be used. It quotes no part that may hold a secret. */
bool credentials_refuse_url(const char *url, struct error *err);

#endif
