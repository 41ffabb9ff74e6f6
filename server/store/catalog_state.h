/* What catalog.c shares with catalog_shared.c, which has the calls for a cluster. */
#ifndef SERVER_STORE_CATALOG_STATE_H
#define SERVER_STORE_CATALOG_STATE_H

#include "server/store/catalog.h"

#include <pthread.h>

enum {
    DIRECTORY_ENTRY_BYTES = 96 /* Generous, since directories grow in half-empty blocks. */
};

struct catalog {
    pthread_mutex_t lock;
    struct store_bounds bounds;
    GPtrArray *segments; /* They cover the bounds, in order. */
    uint64_t closed_disk_bytes;
    uint64_t promised_end;
    struct segment_files *files;
    struct dictionary_cache *dictionaries;
};

static inline struct segment *segment_at(const struct catalog *catalog, size_t index)
{
    return catalog->segments->pdata[index];
}

static inline uint64_t closed_cost(const struct segment *segment)
{
    return segment_disk_bytes(segment->info.bytes) + DIRECTORY_ENTRY_BYTES;
}

/* NULL if none starts there. */
struct segment *catalog_segment_from(const struct catalog *catalog, uint64_t first);

#endif
