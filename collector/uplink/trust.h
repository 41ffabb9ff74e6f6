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

/* Before each connection: reads the CA file again, so that mending it needs no restart. */
bool trust_refresh(struct trust *trust, struct error *err);

/* Why the certificate was refused since then, or NULL. */
const char *trust_refusal(const struct trust *trust);

#endif
