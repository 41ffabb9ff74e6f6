/* Cursors and page tokens: a position in each partition and a few numbers, as opaque text that is
 * safe in a URL and a shell.
 *
 * A token is its kind's letter, a version digit, and in base64url without padding:
 * - the store's id and the kind's numbers, each 64 bits and little-endian. One of the numbers is
 *   the position in partition 0;
 * - for each further partition, its position less its start, 7 bits to a byte from the lowest, with
 *   the top bit set if more follow. Zeros at the end of this list are left out;
 * - an XXH3 of all that, in 64 bits. */
#ifndef SERVER_QUERY_TOKEN_H
#define SERVER_QUERY_TOKEN_H

#include "server/store/store.h"

enum {
    TOKEN_NUMBERS_MAX = 8,
    TOKEN_BYTES_MAX = (TOKEN_NUMBERS_MAX + 2 + STORE_PARTITIONS_MAX - 1) * 8,
};

struct token_kind {
    char letter;
    const char *name; /* For messages. */
    size_t count;     /* Of its numbers. */
    size_t
        position_index; /* The number that stands for positions.at[0], and is otherwise unused. */
};

struct token {
    uint64_t numbers[TOKEN_NUMBERS_MAX];
    struct store_positions positions;
};

struct token_text {
    char text[4 + TOKEN_BYTES_MAX * 4 / 3];
};

struct token_text token_encode(const struct token_kind *kind, uint64_t store,
                               const struct token *token);
/* The caller sets token->positions.count. Refuses a token that is malformed, of a newer version, or
 * from another store. */
bool token_decode(const struct token_kind *kind, const char *text, uint64_t store,
                  struct token *token, struct error *err);

#endif
