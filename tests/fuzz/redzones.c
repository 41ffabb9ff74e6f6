/* AddressSanitizer sees an arena as a few large chunks. The linker sends allocations here, which
 * poisons the bytes after each, so that an index just past a table is caught too. */
#include "common/base/arena.h"

#include <glib.h>
#include <sanitizer/asan_interface.h>

enum {
    REDZONE_BYTES = 32
};

void *__real_arena_alloc(struct arena *arena, size_t size);

static size_t with_redzone(size_t size)
{
    return MAX(size, size + REDZONE_BYTES);
}

static void *guard(char *piece, size_t size)
{
    if (piece != NULL) {
        ASAN_UNPOISON_MEMORY_REGION(piece, size + REDZONE_BYTES);
        ASAN_POISON_MEMORY_REGION(piece + size, REDZONE_BYTES);
    }
    return piece;
}

void *__wrap_arena_alloc(struct arena *arena, size_t size)
{
    return guard(__real_arena_alloc(arena, with_redzone(size)), size);
}
