#include "clients/agent/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>

extern struct real __start_tailrace_reals[] __attribute__((visibility("hidden")));
extern struct real __stop_tailrace_reals[] __attribute__((visibility("hidden")));

/* The C library has all of them, and a lookup that succeeds allocates nothing. */
void real_find_all(void)
{
    int saved_errno = errno;
    for (struct real *real = __start_tailrace_reals; real < __stop_tailrace_reals; real++) {
        if (atomic_load(&real->function) == NULL) {
            atomic_store(&real->function, real->version == NULL
                                              ? dlsym(RTLD_NEXT, real->name)
                                              : dlvsym(RTLD_NEXT, real->name, real->version));
        }
    }
    errno = saved_errno;
}

void *real_find_optional(const char *name)
{
    void *function = dlsym(RTLD_NEXT, name);
    if (function == NULL) {
        (void)dlerror();
    }
    return function;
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
