#include "clients/agent/profilers/runtime.h"

#include "clients/agent/exports.h"
#include "clients/agent/real.h"

#include <stdlib.h>

#define THROW "__cxa_throw"

static _Atomic(void *) shared_throw;

void runtime_start(void)
{
    atomic_store(&shared_throw, real_find_optional(THROW));
}

static int find_in_library(struct dl_phdr_info *info, size_t size, void *found)
{
    (void)size;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC) {
            void *function = exports_find(
                real_library_of((const char *)info->dlpi_addr + info->dlpi_phdr[i].p_vaddr), THROW);
            *(void **)found = real_is_ours(function) ? NULL : function;
        }
    }
    return *(void **)found != NULL;
}

runtime_throw *runtime_find_throw(const void *type_vtable)
{
    void *function = atomic_load_explicit(&shared_throw, memory_order_relaxed);
    if (function == NULL) {
        function = exports_find(real_library_of(type_vtable), THROW);
    }
    /* The type may be from a library that hides a run time of its own. With no other at all, the
     * program would have failed at this call, too. */
    if (function == NULL && dl_iterate_phdr(find_in_library, &function) == 0) {
        abort();
    }
    return (runtime_throw *)function;
}
