#include "common/base/arena.h"

#include <glib.h>

enum {
    ALIGNMENT = 16,
    CHUNK_BYTES_MIN = 4096,
    KEPT_BYTES_MAX = 8 << 20,
};

struct arena {
    GSList *chunks; /* Newest first. */
    size_t chunk_bytes;
    size_t chunk_used;
    size_t used_bytes;
    size_t limit_bytes;
    bool has_run_out;
};

struct arena *arena_new(size_t limit_bytes)
{
    struct arena *arena = g_new0(struct arena, 1);
    arena->limit_bytes = limit_bytes;
    return arena;
}

void arena_free(struct arena *arena)
{
    if (arena != NULL) {
        g_slist_free_full(arena->chunks, g_free);
        g_free(arena);
    }
}

void arena_reset(struct arena *arena)
{
    /* Chunks grow, so the newest soon holds a whole round and nothing more is allocated. */
    if (arena->chunk_bytes > KEPT_BYTES_MAX) {
        g_slist_free_full(g_steal_pointer(&arena->chunks), g_free);
        arena->chunk_bytes = 0;
    } else if (arena->chunks != NULL) {
        g_slist_free_full(g_steal_pointer(&arena->chunks->next), g_free);
    }
    arena->chunk_used = 0;
    arena->used_bytes = 0;
    arena->has_run_out = false;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > arena->limit_bytes - MIN(arena->used_bytes, arena->limit_bytes)) {
        arena->has_run_out = true;
        return NULL;
    }
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (arena->chunks == NULL || size > arena->chunk_bytes - arena->chunk_used) {
        size_t doubled = MIN(2 * arena->chunk_bytes, KEPT_BYTES_MAX);
        arena->chunk_bytes = MAX(size + CHUNK_BYTES_MIN, doubled);
        arena->chunks = g_slist_prepend(arena->chunks, g_malloc(arena->chunk_bytes));
        arena->chunk_used = 0;
    }
    void *piece = (char *)arena->chunks->data + arena->chunk_used;
    arena->chunk_used += size;
    arena->used_bytes += size;
    return piece;
}

size_t arena_used_bytes(const struct arena *arena)
{
    return arena->used_bytes;
}

size_t arena_limit_bytes(const struct arena *arena)
{
    return arena->limit_bytes;
}

bool arena_has_run_out(const struct arena *arena)
{
    return arena->has_run_out;
}
