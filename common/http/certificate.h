/* A port's certificate and key, and the TLS settings that go with them. */
#ifndef COMMON_HTTP_CERTIFICATE_H
#define COMMON_HTTP_CERTIFICATE_H

#include "common/base/error.h"

#include <openssl/types.h>
#include <stdint.h>

struct certificate;

/* Reads PEM files, and warns if the certificate is out of date. Any failure is ERROR_INVALID. */
struct certificate *certificate_load(const char *path, const char *key_path, struct error *err);
/* Sessions that it began go on. Accepts NULL. */
void certificate_free(struct certificate *certificate);

/* The server's side of a session on that socket, for SSL_free(); or NULL. */
SSL *certificate_begin_session(const struct certificate *certificate, int fd);

bool certificate_names(const struct certificate *certificate, const char *host);
int64_t certificate_expiry_ns(const struct certificate *certificate);

/* Empties this thread's queue of OpenSSL errors, and returns the words for its first. */
const char *certificate_take_failure(void);

#endif
