#include "clients/agent/profilers/runtime.h"

#include "clients/agent/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>

#define THROW "__cxa_throw"

static _Atomic(void *) shared_throw;

/* The last answer for a plugin. The loader's lock is then not taken for each throw. */
static __thread struct {
    const void *thrower_tables;
    const void *runtime_tables;
    void *function;
} last;

void runtime_start(void)
{
    atomic_store(&shared_throw, real_find_optional(THROW));
}

/* Tells a library from one that was loaded in its place, unless the two are laid out alike. */
static const void *tables_of(const void *address)
{
    struct dl_find_object object;
    return _dl_find_object((void *)address, &object) == 0 ? object.dlfo_eh_frame : NULL;
}

static void *find_among_dependencies(const char *path)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (library == NULL) {
        return NULL;
    }
    void *function = dlsym(library, THROW);
    (void)dlclose(library);
    return real_is_ours(function) ? NULL : function;
}

static void *find_for(const void *thrower)
{
    void *function = real_find_optional(THROW);
    const struct link_map *map = real_library_of(thrower);
    /* A library may count on the plugin that loaded it to bring a run time. */
    const char *paths[] = {map == NULL ? "" : map->l_name, "libstdc++.so.6", "libc++abi.so.1"};
    for (size_t i = 0; function == NULL && i < sizeof paths / sizeof paths[0]; i++) {
        function = find_among_dependencies(paths[i]);
    }
    /* Or it may be any other library that has one linked in. */
    for (map = _r_debug.r_map; function == NULL && map != NULL; map = map->l_next) {
        function = find_among_dependencies(map->l_name);
    }
    (void)dlerror();
    return function;
}

runtime_throw *runtime_find_throw(const void *thrower)
{
    void *function = atomic_load_explicit(&shared_throw, memory_order_relaxed);
    if (function != NULL) {
        return (runtime_throw *)function;
    }
    if (last.function == NULL || last.thrower_tables != tables_of(thrower) ||
        last.runtime_tables != tables_of(last.function)) {
        int saved_errno = errno;
        last.function = find_for(thrower);
        last.thrower_tables = tables_of(thrower);
        last.runtime_tables = tables_of(last.function);
        errno = saved_errno;
    }
    /* With no run time at all, the program would have failed at this call, too. */
    if (last.function == NULL) {
        abort();
    }
    return (runtime_throw *)last.function;
}
