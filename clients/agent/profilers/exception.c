/* The `exception` profiler: C++'s `throw`. The layouts here are those of the Itanium C++ ABI. */
#include "clients/agent/agent.h"
#include "clients/agent/profilers/profilers.h"
#include "clients/agent/profilers/runtime.h"
#include "clients/agent/real.h"
#include "clients/agent/shared_pool.h"
#include "clients/agent/storm.h"
#include "clients/agent/switches.h"

enum {
    MESSAGE_BYTES_MAX = 256,
    BASES_DEPTH_MAX = 16,
    BASE_IS_VIRTUAL = 1,
    BASE_OFFSET_SHIFT = 8,
    WHAT_SLOT = 2, /* After the two destructors. */
};

struct type_info {
    const struct type_info *const *vtable; /* The word before it is this object's own type. */
    const char *name;
    union {
        const struct type_info *base;
        struct {
            uint32_t flags;
            uint32_t base_count;
        };
    };
    struct {
        const struct type_info *type;
        long offset_and_flags;
    } bases[];
};

bool exception_start(enum pool_profiler profiler)
{
    if (real_is_bypassed("__cxa_throw")) {
        shared_pool_report(
            profiler, POOL_PROFILER_UNSUPPORTED,
            "the program has its own C++ run time, whose throws do not reach the agent");
        return false;
    }
    return true;
}

/* The std::exception in an object of that type; or NULL. */
static const char *find_exception(const char *object, const struct type_info *type, int depth)
{
    if (strcmp(type->name, "St9exception") == 0) {
        return object;
    }
    const char *kind =
        depth < BASES_DEPTH_MAX && type->vtable[-1] != NULL ? type->vtable[-1]->name : "";
    if (strcmp(kind, "N10__cxxabiv120__si_class_type_infoE") == 0) {
        return find_exception(object, type->base, depth + 1);
    }
    const char *found = NULL;
    if (strcmp(kind, "N10__cxxabiv121__vmi_class_type_infoE") == 0) {
        for (uint32_t i = 0; i < type->base_count && found == NULL; i++) {
            long place = type->bases[i].offset_and_flags;
            if ((place & BASE_IS_VIRTUAL) == 0) {
                found = find_exception(object + (place >> BASE_OFFSET_SHIFT), type->bases[i].type,
                                       depth + 1);
            }
        }
    }
    return found;
}

/* A what() of the program's own might do anything, so only the run time's is called. */
static struct slice message_of(const void *object, const struct type_info *type,
                               const void *real_throw)
{
    typedef const char *what_call(const void *);
    const char *exception = find_exception(object, type, 0);
    what_call *what = exception == NULL ? NULL : (*(what_call *const *const *)exception)[WHAT_SLOT];
    if (what == NULL || real_library_of((const void *)what) != real_library_of(real_throw)) {
        return slice_of(NULL);
    }
    return slice_cut(slice_of(what(exception)), MESSAGE_BYTES_MAX);
}

__attribute__((noinline)) static void record(const void *object, const struct type_info *type,
                                             const void *real_throw)
{
    struct weight weight = {.profiler = POOL_PROFILER_EXCEPTION, .value = 1};
    if (!storm_admit(&weight, 1)) {
        return;
    }
    struct slice text = message_of(object, type, real_throw);
    tailrace_attr message = tailrace_strn("message", text.data, text.size);
    /* GCC marks a type that is local to one file with a star. */
    const char *name = type->name + (type->name[0] == '*');
    sample_record(
        &(struct origin){.cxx_type = name, .attrs = &message, .attr_count = text.size > 0},
        &weight);
}

EXPORT void __cxa_throw(void *object, void *type, void (*destroy)(void *))
{
    runtime_throw *real = runtime_find_throw(((const struct type_info *)type)->vtable);
    switches_look();
    if (agent_runs(POOL_PROFILER_EXCEPTION) && !guard_is_held) {
        record(object, type, (const void *)real);
    }
    real(object, type, destroy);
}
