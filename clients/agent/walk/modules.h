/* The files of code that are loaded, and their numbers in the pool.
 *
 * Nothing is remembered about where a module is, since a dlclose may put another in its place. The
 * loader is asked each time, with the one call that takes no lock, and the module is recognised by
 * its build id. So a number stays right however often its file is loaded, and wherever. */
#ifndef CLIENTS_AGENT_WALK_MODULES_H
#define CLIENTS_AGENT_WALK_MODULES_H

#include "clients/sdk/own_pool.h"

struct module {
    uintptr_t start;
    uintptr_t end;
    uintptr_t bias;                /* What the loader added to the file's addresses. */
    const unsigned char *eh_index; /* May be NULL. */
    uint32_t number;               /* 0 if the pool has no room for it. */
};

/* These two are not async-signal-safe. */
bool modules_start(void);
void modules_add_loaded(struct own_pool *pool);

/* Adds the module to the pool if it is new. Fails if the address is in none. Under the guard. */
bool modules_find(struct own_pool *pool, uintptr_t address, struct module *module);

#endif
