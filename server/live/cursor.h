/* A subscriber's place in the log, as it keeps it between connections. */
#ifndef SERVER_LIVE_CURSOR_H
#define SERVER_LIVE_CURSOR_H

#include "server/query/token.h"
#include "server/store/store.h"

struct cursor {
    uint64_t position; /* Of the next event. */
    int64_t from_ns;   /* The subscription's `from`, which late events must still meet. */
};

struct token_text cursor_encode(struct cursor cursor, uint64_t store);
/* Refuses what token_decode() does, and a cursor past the end of the log. */
bool cursor_decode(const char *text, struct store_bounds bounds, struct cursor *cursor,
                   struct error *err);

#endif
