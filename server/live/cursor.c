#include "server/live/cursor.h"

enum {
    CURSOR_POSITION,
    CURSOR_FROM,
    CURSOR_NUMBERS,
};

static const struct token_kind cursor_token = {'c', "cursor", CURSOR_NUMBERS, CURSOR_POSITION};

struct token_text cursor_encode(const struct cursor *cursor, uint64_t store)
{
    struct token token = {{[CURSOR_FROM] = (uint64_t)cursor->from_ns}, cursor->positions};
    return token_encode(&cursor_token, store, &token);
}

bool cursor_decode(const char *text, uint64_t store, const struct store_positions *ends,
                   struct cursor *cursor, struct error *err)
{
    struct token token = {.positions.count = ends->count};
    if (!token_decode(&cursor_token, text, store, &token, err)) {
        return false;
    }
    *cursor = (struct cursor){token.positions, (int64_t)token.numbers[CURSOR_FROM]};
    for (size_t i = 0; i < ends->count; i++) {
        if (cursor->positions.at[i] > ends->at[i]) {
            return error_set(err, ERROR_INVALID,
                             "the cursor is past the end of this store, which may have been "
                             "restored from an older copy; start again without it");
        }
    }
    return true;
}
