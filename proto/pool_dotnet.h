/* What the tracer of a .NET process adds to the pool that it writes on that process's behalf. Like
 * pool.h, this may only grow into spare room, and is untrusted input to the collector.
 *
 *   POOL_DOTNET_AT       struct pool_dotnet, if pool_profile's `is_dotnet` is set
 *   pool_methods_at()    struct pool_method, appended, never changed. Only such a pool has these
 *                        POOL_METHODS_BYTES, which lie past the modules.
 *
 * A FRAME of the module POOL_MODULE_OF_METHODS has its method's offset there for an address. */
#ifndef PROTO_POOL_DOTNET_H
#define PROTO_POOL_DOTNET_H

#include "proto/pool_profile.h"

enum {
    POOL_DOTNET_AT = 16384,
    POOL_METHODS_BYTES = 64 << 20,
    POOL_MODULE_OF_METHODS = 0xffff, /* No entry would fit there. */
    POOL_PROVIDERS_BYTES = 8128,
};

/* Only of a process that was traced from its start. */
enum pool_life {
    POOL_LIFE_UNTOLD,
    POOL_LIFE_STARTED,
    POOL_LIFE_EXITED,
    POOL_LIFE_DIED,
};

struct pool_dotnet {
    /* Written by the tracer. */
    _Atomic uint64_t caught_up_ticks; /* Earlier events are in the pool, as far as it can tell. */
    _Atomic uint32_t life;

    /* Written by the collector: what recordings want, as providers_parse() takes it. The other text
     * is filled in first, then the index is flipped. They end when the wish does. */
    _Alignas(64) _Atomic uint32_t providers_index;
    _Alignas(128) char providers[2][POOL_PROVIDERS_BYTES];
};

struct pool_method {
    uint16_t name_bytes;
    char name[];
};

static inline uint64_t pool_methods_at(uint64_t block_count)
{
    return pool_modules_at(block_count) + POOL_MODULES_BYTES;
}

_Static_assert(POOL_DOTNET_AT == POOL_PROFILE_AT + sizeof(struct pool_profile),
               "the pool's layout is fixed");
_Static_assert(sizeof(struct pool_dotnet) == 16384, "the pool's layout is fixed");

#endif
