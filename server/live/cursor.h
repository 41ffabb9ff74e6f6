/* A subscriber's place in the log, as it keeps it between connections. */
#ifndef SERVER_LIVE_CURSOR_H
#define SERVER_LIVE_CURSOR_H

#include "server/query/token.h"

struct cursor {
    struct store_positions positions; /* Of the next event in each partition. */
    int64_t from_ns; /* The subscription's `from`, which late events must still meet. */
};

struct token_text cursor_encode(const struct cursor *cursor, uint64_t store);
/* Refuses what token_decode() does, and a cursor past any of the ends. */
bool cursor_decode(const char *text, uint64_t store, const struct store_positions *ends,
                   struct cursor *cursor, struct error *err);

#endif
