/* One pool's table of modules, each with the source of its names. For the drain thread. */
#ifndef COLLECTOR_DRAIN_POOL_MODULES_H
#define COLLECTOR_DRAIN_POOL_MODULES_H

#include "collector/drain/pool_file.h"
#include "collector/symbols/symbols.h"

/* As frames show it. */
struct listed_module {
    struct module module;
    char *path; /* Short, and UTF-8. NULL for code that has no file. */
    struct build_id_text build_id;
    struct source *source; /* NULL while there is no room for one. */
    int64_t used_ns;
    uint64_t ticket;
    int64_t refresh_ns; /* When it takes a new ticket. */
    bool is_asked;      /* Since its job was last started. */
};

/* Borrows both. The pool has a `profile`. */
struct pool_modules *pool_modules_new(const struct pool_file *pool, struct symbols *symbols);
/* Accepts NULL. */
void pool_modules_free(struct pool_modules *modules);

/* Has the files of new entries opened, before they can be deleted. */
void pool_modules_update(struct pool_modules *modules, int64_t now_ns);

/* Call each second. Has the process's new libraries looked for, and releases idle modules if room
 * is short. Their next samples have them opened again. */
void pool_modules_tick(struct pool_modules *modules, int64_t now_ns);
/* Has the libraries opened that have been found since. */
void pool_modules_collect(struct pool_modules *modules, int64_t now_ns);

/* From now on, frames without a module wait for the JIT's map to be read again. */
void pool_modules_refresh_jit(struct pool_modules *modules);

/* Asks for the names of a stack's frames. Returns whether any is still to come, and worth waiting
 * for. The work begins at pool_modules_start(). */
bool pool_modules_ask(struct pool_modules *modules, const void *frames, size_t count,
                      int64_t now_ns);
void pool_modules_start(struct pool_modules *modules, int64_t now_ns);

/* NULL if the table has no such entry. */
struct listed_module *pool_modules_find(struct pool_modules *modules, uint32_t number);

#endif
