/* Cursors and page tokens: a few numbers as opaque text that is safe in a URL and a shell.
 *
 * A token is its kind's letter, a version digit, and in base64url without padding: the store's id,
 * its numbers and an XXH3 of those two, each 64 bits and little-endian. */
#ifndef SERVER_QUERY_TOKEN_H
#define SERVER_QUERY_TOKEN_H

#include "common/base/error.h"

#include <stddef.h>
#include <stdint.h>

enum {
    TOKEN_NUMBERS_MAX = 8
};

struct token_kind {
    char letter;
    const char *name; /* For messages. */
    size_t count;     /* Of its numbers. */
};

struct token_text {
    char text[4 + (TOKEN_NUMBERS_MAX + 2) * 11];
};

struct token_text token_encode(const struct token_kind *kind, uint64_t store,
                               const uint64_t *numbers);
/* Refuses a token that is malformed, of a newer version, or from another store. */
bool token_decode(const struct token_kind *kind, const char *text, uint64_t store,
                  uint64_t *numbers, struct error *err);

#endif
