/* The URLs that a server calls, and its own as others see it. The caller frees each text that is
 * returned. */
#ifndef COMMON_HTTP_URL_H
#define COMMON_HTTP_URL_H

#include "common/base/error.h"

/* Takes http and https only. A message does not quote the URL, which may hold a secret. */
bool url_check(const char *url, const char *name, struct error *err);

/* These two take a URL that has passed that check. */

/* Its scheme, host and port, and `/...` for any more. */
char *url_hide_secrets(const char *url);
bool url_is_loopback(const char *url);

/* Checks --public-url, and returns it without a final slash. */
char *url_read_public(const char *typed, struct error *err);
/* The URL that a port listens on, with `host_name` for an address that stands for all. */
char *url_guess_public(const char *listening, const char *host_name);

#endif
