/* The agent defines functions of the C library, and passes each call on to the real one: the next
 * definition in the program's search order, which may be another allocator's or another tool's. */
#ifndef CLIENTS_AGENT_REAL_H
#define CLIENTS_AGENT_REAL_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define EXPORT __attribute__((visibility("default")))

struct real {
    _Alignas(32) _Atomic(void *) function;
    const char *name;
    const char *version; /* NULL for the default one. */
};

/* The linker gathers these into one table. */
#define REAL_DEFINE_VERSION(name, version)                                                         \
    static struct real real_##name                                                                 \
        __attribute__((section("tailrace_reals"), used)) = {NULL, #name, version}
#define REAL_DEFINE(name) REAL_DEFINE_VERSION(name, NULL)

/* Looks up the whole table. That is not async-signal-safe, so it is done as the agent is loaded, or
 * at the first call that comes before that. */
void real_find_all(void);

static inline void *real_function(struct real *real)
{
    void *function = atomic_load_explicit(&real->function, memory_order_relaxed);
    if (__builtin_expect(function == NULL, 0)) {
        real_find_all();
        function = atomic_load_explicit(&real->function, memory_order_relaxed);
    }
    return function;
}

#define REAL(name) ((__typeof__(&(name)))real_function(&real_##name))
/* NULL before the lookup, for a fast path that leaves that to its slow one. */
#define REAL_IF_FOUND(name)                                                                        \
    ((__typeof__(&(name)))atomic_load_explicit(&real_##name.function, memory_order_relaxed))

/* For a function that may be in no library. NULL then. Call it only as the agent starts. */
void *real_find_optional(const char *name);

/* Whether the address is in the agent's own code. */
static inline bool real_is_ours(const void *address)
{
    extern const char __ehdr_start[] __attribute__((visibility("hidden")));
    extern const char __etext[] __attribute__((visibility("hidden")));
    return (const char *)address >= __ehdr_start && (const char *)address < __etext;
}

/* Then none of the program's calls reach the agent. */
bool real_is_after_libc(void);

/* Whether the program's calls go to a definition that comes before the agent's. */
bool real_is_bypassed(const char *name);

/* The library that holds the address, as an identity to compare; or NULL. */
const void *real_library_of(const void *address);

#endif
