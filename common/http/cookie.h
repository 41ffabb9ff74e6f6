/* The cookie that stands for a token in a browser. Its value is
 *
 *     1.ID.EXPIRY.SIGNATURE
 *
 * 1 is the version. ID is tokens_id() of the token's digest. EXPIRY is in Unix seconds, in decimal.
 * SIGNATURE is the HMAC-SHA256 of all before its dot, in lower-case hex, keyed by the digest as
 * tokens.h writes it. So any server that has the token can check the cookie, and none keeps state.
 */
#ifndef COMMON_HTTP_COOKIE_H
#define COMMON_HTTP_COOKIE_H

#include "common/http/tokens.h"

#include <stdint.h>

/* Browsers share a host's cookies among its ports, so the name has the port of the header Host,
 * which may be NULL. For g_free(). */
char *cookie_name(const char *host);

/* The values that a Cookie header, which may be NULL, has under that name. For g_strfreev(). */
char **cookie_values(const char *header, const char *name);

/* For g_free(). */
char *cookie_make(const char *digest, int64_t expiry_seconds);

/* The digest of the token that the value stands for, borrowed from `tokens`; or NULL. */
const char *cookie_verify(const char *value, const struct tokens *tokens, int64_t now_seconds);

#endif
