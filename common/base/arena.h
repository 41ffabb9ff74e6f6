/* Memory that is handed out in pieces and taken back all at once. */
#ifndef COMMON_BASE_ARENA_H
#define COMMON_BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>

struct arena;

struct arena *arena_new(size_t limit_bytes);
/* Accepts NULL. */
void arena_free(struct arena *arena);
/* Ends the life of all that it has handed out. */
void arena_reset(struct arena *arena);
/* Not zeroed. NULL past the limit. */
void *arena_alloc(struct arena *arena, size_t size);
size_t arena_used_bytes(const struct arena *arena);
size_t arena_limit_bytes(const struct arena *arena);
/* Whether it has refused a piece since it was reset. */
bool arena_has_run_out(const struct arena *arena);

#endif
