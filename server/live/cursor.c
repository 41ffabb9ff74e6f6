#include "server/live/cursor.h"

static const struct token_kind cursor_token = {'c', "cursor", 2};

struct token_text cursor_encode(struct cursor cursor, uint64_t store)
{
    uint64_t numbers[] = {cursor.position, (uint64_t)cursor.from_ns};
    return token_encode(&cursor_token, store, numbers);
}

bool cursor_decode(const char *text, struct store_bounds bounds, struct cursor *cursor,
                   struct error *err)
{
    uint64_t numbers[2];
    if (!token_decode(&cursor_token, text, bounds.id, numbers, err)) {
        return false;
    }
    *cursor = (struct cursor){numbers[0], (int64_t)numbers[1]};
    return cursor->position <= bounds.end ||
           error_set(err, ERROR_INVALID,
                     "the cursor is past the end of this store, which may have been restored from "
                     "an older copy; start again without it");
}
