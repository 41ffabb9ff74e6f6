/* Fetches the index of a remote segment. Any thread; it waits for the network. */
#ifndef SERVER_STORE_UNREAD_H
#define SERVER_STORE_UNREAD_H

#include "server/store/catalog.h"

static inline bool chunk_is_unread(const struct chunk *chunk)
{
    return chunk->run->unread_index.bytes > 0;
}

/* Afterwards the catalog no longer has that chunk. */
bool unread_fetch(struct catalog *catalog, const struct chunk *unread, struct error *err);

#endif
