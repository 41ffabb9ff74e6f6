/* What the profilers add to a pool: their reports, the table of modules, and the form of a sample.
 * The writer is the agent inside the program, or `attach` from outside it. Like pool.h, this may
 * only grow into spare room, needs nothing but libc, and is untrusted input to the collector.
 *
 *   POOL_PROFILE_AT      struct pool_profile, once the header's `has_profile` is set
 *   pool_modules_at()    struct pool_module, appended, never changed. These POOL_MODULES_BYTES lie
 *                        past the blocks, and only a pool with `has_profile` is that much longer.
 *
 * A SAMPLE is a POOL_SAMPLE record of site 0. Its POOL_FIELD_NAME has the profiler's name and no
 * category, and its POOL_FIELD_UNIT is pool_profiler_unit(). A wait has POOL_FIELD_DURATION.
 *
 * A FRAME of POOL_FIELD_STACK is a module's number in the top 16 bits and an address in the rest.
 * The address is as the module's ELF file gives it, wherever that was loaded. Module 0 is none, as
 * for a JIT's code, and the address is then the process's. It lies within the instruction: in a
 * caller's frame it is the return address less one. */
#ifndef PROTO_POOL_PROFILE_H
#define PROTO_POOL_PROFILE_H

#include "proto/pool.h"

#include <strings.h>

#define POOL_INTERVAL_MIN_NS INT64_C(100000)
#define POOL_INTERVAL_MAX_NS INT64_C(1000000000)

enum {
    POOL_PROFILE_AT = 12288,
    POOL_MODULES_BYTES = 512 << 10,
    POOL_MODULE_PATH_BYTES_MAX = 4095,
    POOL_BUILD_ID_BYTES_MAX = 32,
    POOL_FRAMES_MAX = 400,
};

/* ---- Profilers ---- */

enum pool_profiler {
    POOL_PROFILER_CPU,
    POOL_PROFILER_CONTENTION,
    POOL_PROFILER_BLOCKED,
    POOL_PROFILER_ALLOC,
    POOL_PROFILER_HEAP,
    POOL_PROFILER_EXCEPTION,
    POOL_PROFILER_PROCESS, /* The writer only asks for it; the collector reads the counters. */
    POOL_PROFILER_WALL, /* Only of .NET, where it and `cpu` are one sampler. `all` leaves it out. */
    POOL_PROFILERS,
    POOL_PROFILERS_MAX = 15,
    POOL_THREAD_SAMPLERS = 1 << POOL_PROFILER_CPU | 1 << POOL_PROFILER_WALL,
};

static inline const char *pool_profiler_name(enum pool_profiler profiler)
{
    static const char *const names[POOL_PROFILERS] = {"cpu",  "contention", "blocked", "alloc",
                                                      "heap", "exception",  "process", "wall"};
    return names[profiler];
}

/* For help and messages. */
#define POOL_PROFILER_NAMES "cpu, contention, blocked, alloc, heap, exception, process, wall"

/* POOL_PROFILERS if none has that name. */
static inline enum pool_profiler pool_profiler_named(const char *name, size_t size)
{
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        const char *known = pool_profiler_name(profiler);
        if (size == strlen(known) && memcmp(name, known, size) == 0) {
            return profiler;
        }
    }
    return POOL_PROFILERS;
}

static inline const char *pool_profiler_unit(enum pool_profiler profiler)
{
    static const char *const units[POOL_PROFILERS] = {
        "nanoseconds", "nanoseconds", "nanoseconds", "bytes", "bytes", "count", "", "nanoseconds"};
    return units[profiler];
}

/* Reads a list such as `cpu,heap`, `all` or `none` into a bit for each profiler. Returns NULL, or
 * the first word that it does not know; the others count all the same. */
static inline const char *pool_profilers_parse(const char *list, uint32_t *profilers)
{
    static const char separators[] = ", \t\r\n";
    const char *unknown = NULL;
    *profilers = 0;
    for (list += strspn(list, separators); *list != '\0'; list += strspn(list, separators)) {
        size_t size = strcspn(list, separators);
        bool is_all = size == 3 && strncasecmp(list, "all", size) == 0;
        bool is_known = size == 4 && strncasecmp(list, "none", size) == 0;
        for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
            const char *name = pool_profiler_name(profiler);
            if ((is_all && profiler != POOL_PROFILER_WALL) ||
                (size == strlen(name) && strncasecmp(list, name, size) == 0)) {
                *profilers |= 1U << profiler;
                is_known = true;
            }
        }
        if (!is_known && unknown == NULL) {
            unknown = list;
        }
        list += size;
    }
    return unknown;
}

#define POOL_WALL_REASON "it is for .NET; elsewhere, cpu and blocked together cover all time"

enum pool_profiler_state {
    POOL_PROFILER_OFF, /* Nobody asked for it. */
    POOL_PROFILER_ON,
    POOL_PROFILER_DEGRADED,
    POOL_PROFILER_UNSUPPORTED,
    POOL_PROFILER_STATES,
};

struct pool_profiler_report {
    _Atomic uint32_t state; /* Stored after `reason`. */
    uint32_t spare;
    _Atomic uint64_t interval_ns; /* For cpu: between samples, as achieved. */
    /* These only grow. */
    _Atomic uint64_t samples;
    _Atomic uint64_t failed_walks; /* Samples with POOL_FLAG_PARTIAL_STACK. */
    _Atomic uint64_t thinned;      /* Samples whose weight was raised, because of a storm. */
    char reason[216];              /* Why it is degraded or unsupported. Ends in a NUL. */
};

/* ---- What recordings want ---- */

/* A WISH is one word, so that it changes at once: a bit for each profiler, POOL_WISH_GIVEN, and the
 * interval for `cpu` in the top half. The writer runs these beside its own profilers, and samples
 * at the finer of the intervals that are wanted. */
#define POOL_WISH_GIVEN (UINT64_C(1) << 31)

static inline uint64_t pool_wish(uint32_t profilers, int64_t interval_ns)
{
    return (uint64_t)interval_ns << 32 | POOL_WISH_GIVEN | profilers;
}

static inline uint32_t pool_wish_profilers(uint64_t wish)
{
    return (uint32_t)wish & ((1U << POOL_PROFILERS) - 1);
}

static inline int64_t pool_wish_interval_ns(uint64_t wish)
{
    return (int64_t)(wish >> 32);
}

/* A starting program cannot evaluate a filter, so it takes every wish that may be meant for it. The
 * collector then finds the pool, gives the true wish, and discards what nobody asked for. */
struct pool_start_wish {
    uint64_t wish;
    int64_t until_wall_ns; /* 0 for no end. */
    char service[256];     /* Empty for any. Ends in a NUL. */
};

#define POOL_WISHES_MAGIC UINT64_C(0x0a48534957525489) /* "\x89TRWISH\n" */

/* The file RUN_DIR_WISHES, which is absent while no profiler is wanted. */
struct pool_start_wishes {
    uint64_t magic;
    uint32_t version;
    uint32_t count;
    struct pool_start_wish wishes[];
};

struct pool_profile {
    /* Nonzero if the writer is another process than `identity` names. The pool's start and end are
     * then not that process's. With a pid of 0, it holds losses that may be any process's. */
    uint32_t is_attached;
    /* A bit for each that it was started with, whatever the wish. For a writer that knows nothing
     * of wishes, the collector fills it in. */
    uint32_t own_profilers;
    uint64_t mount_namespace; /* The inode of /proc/PID/ns/mnt, in which paths hold; or 0. */
    /* How much of the modules' room is taken. An entry may follow later. */
    _Atomic uint64_t module_bytes;
    /* Grows after tailrace_init() has replaced the service or the labels in `identity`. */
    _Atomic uint64_t renamings;
    /* Nonzero if the header's `exit_ticks` is that of an exec. */
    _Atomic uint32_t is_execing;
    /* Nonzero if it has the parts of pool_dotnet.h. */
    uint32_t is_dotnet;

    /* Written by the collector, the wish last. Before the magic, the agent puts here that of
     * its start, or in a forked child its parent's, without POOL_WISH_GIVEN. A child that has no
     * pool yet reads these two in its parent's. */
    _Alignas(128) _Atomic uint64_t wish;
    /* When the last of its recordings ends, in case no collector is there to say so; or 0. */
    _Atomic int64_t wish_until_wall_ns;

    _Alignas(256) struct pool_profiler_report reports[POOL_PROFILERS_MAX];
};

/* ---- Modules ---- */

/* A file of code. Its number is its offset in the modules' room, divided by 8; the first is 1. A
 * file may have several entries. After adding one, the writer touches the run directory, so that
 * the collector can open the file before it is deleted or the process ends. */
struct pool_module {
    /* The whole entry's, a multiple of 8. Stored last, before any record that refers to it. */
    _Atomic uint16_t bytes;
    uint16_t path_bytes;
    uint8_t build_id_bytes;
    uint8_t flags;
    uint16_t spare;
    uint64_t address; /* An address at which the process had it mapped. */
    uint8_t build_id[POOL_BUILD_ID_BYTES_MAX];
    /* In the process's own root, with no NUL. It may lead to another file by now, or to none. */
    char path[];
};

enum pool_module_flag {
    POOL_MODULE_PROGRAM = 1, /* The executable. */
    POOL_MODULE_VDSO = 2,    /* It has no file, and its path is "[vdso]". */
};

static inline uint64_t pool_modules_at(uint64_t block_count)
{
    return pool_file_bytes(block_count);
}

static inline uint64_t pool_frame(uint32_t module, uint64_t address)
{
    return (uint64_t)module << 48 | (address & ((UINT64_C(1) << 48) - 1));
}

static inline uint32_t pool_frame_module(uint64_t frame)
{
    return (uint32_t)(frame >> 48);
}

static inline uint64_t pool_frame_address(uint64_t frame)
{
    return frame & ((UINT64_C(1) << 48) - 1);
}

_Static_assert(POOL_PROFILERS <= POOL_PROFILERS_MAX, "each has a report");
_Static_assert(POOL_PROFILE_AT == sizeof(struct pool_header), "the pool's layout is fixed");
_Static_assert(sizeof(struct pool_profiler_report) == 256, "the pool's layout is fixed");
_Static_assert(sizeof(struct pool_profile) == 4096, "the pool's layout is fixed");
_Static_assert(offsetof(struct pool_profile, wish) == 128, "the pool's layout is fixed");
_Static_assert(sizeof(struct pool_start_wish) == 272, "the pool's layout is fixed");
_Static_assert(sizeof(struct pool_module) == 48, "the pool's layout is fixed");
_Static_assert(POOL_MODULES_BYTES / 8 == 1 << 16, "a module's number has 16 bits");

#endif
