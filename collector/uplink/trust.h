/* Which server certificates the link accepts. One thread at a time. */
#ifndef COLLECTOR_UPLINK_TRUST_H
#define COLLECTOR_UPLINK_TRUST_H

#include "common/http/credentials.h"

#include <openssl/types.h>

struct trust;

/* For a server of that name or address. Borrows the credentials. */
struct trust *trust_new(const struct credentials *credentials, const char *host, struct error *err);
/* Accepts NULL. */
void trust_free(struct trust *trust);

SSL_CTX *trust_context(const struct trust *trust);

/* Trusts the certificates of the CA file, if there is one, in place of those before. */
bool trust_read_ca(struct trust *trust, struct error *err);

/* Why a certificate was refused since the last call, or NULL. */
const char *trust_take_refusal(struct trust *trust);

#endif
