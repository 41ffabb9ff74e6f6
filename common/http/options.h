/* The settings of a port: where it listens, and whom it lets in. */
#ifndef COMMON_HTTP_OPTIONS_H
#define COMMON_HTTP_OPTIONS_H

#include <stdbool.h>

/* Strings are borrowed for as long as the port is served. All but the first two may be NULL. */
struct http_options {
    const char *listen;      /* `HOST:PORT`; port 0 picks a free one. */
    const char *listen_flag; /* Its name in messages. */
    const char *tokens_path;
    bool no_auth;
    const char *certificate_path;
    const char *key_path;
    const char *allowed_origins; /* With commas between them, as are the next. */
    const char *allowed_hosts;
};

#endif
