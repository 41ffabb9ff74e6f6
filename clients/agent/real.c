#include "clients/agent/real.h"

#include "clients/agent/exports.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <time.h>

extern struct real __start_tailrace_reals[] __attribute__((visibility("hidden")));
extern struct real __stop_tailrace_reals[] __attribute__((visibility("hidden")));

/* The C library has all of them, and a lookup that succeeds allocates nothing. */
static void *find(const struct real *real, void *scope)
{
    return real->version == NULL ? dlsym(scope, real->name)
                                 : dlvsym(scope, real->name, real->version);
}

void real_find_all(void)
{
    int saved_errno = errno;
    for (struct real *real = __start_tailrace_reals; real < __stop_tailrace_reals; real++) {
        if (atomic_load(&real->function) == NULL) {
            /* As a library's dependency, or under dlopen, the agent comes after the C library. */
            void *function = find(real, RTLD_NEXT);
            atomic_store(&real->function, function != NULL ? function : find(real, RTLD_DEFAULT));
        }
    }
    errno = saved_errno;
}

/* Not by dlsym(), which allocates when it fails: the program's malloc may not be ready yet. */
void *real_find_optional(const char *name)
{
    const struct link_map *ours = real_library_of((const void *)real_find_optional);
    void *function = NULL;
    for (const struct link_map *map = ours->l_next; map != NULL && function == NULL;
         map = map->l_next) {
        function = exports_find(map, name);
    }
    return function;
}

bool real_is_after_libc(void)
{
    /* The loader lists libraries in the order in which it came to them. */
    const void *libc = real_library_of(gnu_get_libc_version());
    const struct link_map *map = real_library_of((const void *)real_is_after_libc);
    while (map != NULL && map != libc) {
        map = map->l_next;
    }
    return map == NULL;
}

bool real_is_bypassed(const char *name)
{
    void *first = dlsym(RTLD_DEFAULT, name);
    if (real_is_ours(first)) {
        return false;
    }
    /* A program that is not position-independent has a stub for a function whose address it takes.
     */
    Dl_info where;
    const ElfW(Sym) *symbol = NULL;
    return dladdr1(first, &where, (void **)&symbol, RTLD_DL_SYMENT) == 0 || symbol == NULL ||
           symbol->st_shndx != SHN_UNDEF;
}

const void *real_library_of(const void *address)
{
    struct dl_find_object object;
    return _dl_find_object((void *)address, &object) == 0 ? object.dlfo_link_map : NULL;
}

/* AddressSanitizer would end a program in which a library comes before its own. The agent passes
 * every call on to it, so there is no need. */
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

/* The linker sends the agent's own calls here. Another library's clock, such as libfaketime's, may
 * be false, or take a lock that a signal handler must not. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    static _Atomic(void *) libc_function;
    void *function = atomic_load_explicit(&libc_function, memory_order_relaxed);
    if (function == NULL) {
        function = exports_find(real_library_of(gnu_get_libc_version()), "clock_gettime");
        atomic_store_explicit(&libc_function, function, memory_order_relaxed);
    }
    return ((__typeof__(&clock_gettime))function)(clock, now);
}
