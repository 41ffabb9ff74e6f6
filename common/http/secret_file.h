/* What the server's file of tokens and a client's file of one token have in common. No message
 * quotes anything that such a file holds. */
#ifndef COMMON_HTTP_SECRET_FILE_H
#define COMMON_HTTP_SECRET_FILE_H

#include "common/base/error.h"

#include <glib.h>

enum {
    TOKEN_BYTES_MAX = 1024
};

struct secret_line {
    unsigned number;
    char **words; /* At least one, then NULL. */
};

/* The lines that have words, without their comments. `kind` names the file in messages. */
GArray *secret_file_read(const char *path, const char *kind, struct error *err);

/* Whether it can travel in a header. */
bool secret_check_token(const char *token, struct error *err);

#endif
