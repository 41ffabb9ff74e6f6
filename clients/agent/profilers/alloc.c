/* The `alloc` and `heap` profilers: the malloc family, on which `new` is built.
 *
 * The bytes that a thread allocates lie end to end, and a Poisson process drops points on them. An
 * allocation weighs the mean distance for each point that it covers, which is unbiased. One that is
 * at least that large is always taken, at its own size. */
#include "clients/agent/agent.h"
#include "clients/agent/profilers/heap.h"
#include "clients/agent/profilers/profilers.h"
#include "clients/agent/real.h"
#include "clients/agent/shared_pool.h"
#include "clients/agent/storm.h"
#include "clients/agent/switches.h"
#include "clients/agent/thread.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    MEAN_BYTES = 512 << 10,
    DISTANCE_BYTES_MAX = 2 * MEAN_BYTES,
    LOOK_EVERY_BYTES = 64 << 10, /* At the wish, while both are off. */
    WATCHERS = 1U << POOL_PROFILER_ALLOC | 1U << POOL_PROFILER_HEAP,
};

REAL_DEFINE(malloc);
REAL_DEFINE(calloc);
REAL_DEFINE(realloc);
REAL_DEFINE(free);
REAL_DEFINE(memalign);
REAL_DEFINE(aligned_alloc);
REAL_DEFINE(posix_memalign);
REAL_DEFINE(valloc);
REAL_DEFINE(pvalloc);

static __thread struct {
    size_t bytes_to_point;
    size_t point_weight; /* 0 if it is no point, but only the time to draw one. */
} self;

bool alloc_start(enum pool_profiler profiler)
{
    if (real_is_bypassed("malloc")) {
        shared_pool_report(profiler, POOL_PROFILER_UNSUPPORTED,
                           "the program has its own malloc, whose calls do not reach the agent");
        return false;
    }
    void *new = real_find_optional("_Znwm");
    if (new != NULL && real_library_of(new) == real_library_of((void *)REAL(malloc))) {
        shared_pool_report(profiler, POOL_PROFILER_DEGRADED,
                           "the program's allocator has its own new and delete, so only the malloc "
                           "family is seen");
    }
    self.bytes_to_point = 0;
    return true;
}

/* Von Neumann's method, which needs no logarithm and so no libm. A uniform number is kept if it
 * starts a falling run of odd length, and each failure adds a whole mean. */
static size_t draw_exponential(size_t mean)
{
    for (size_t whole = 0;; whole += mean) {
        uint64_t first = thread_random();
        uint64_t last = first;
        bool is_odd = true;
        for (uint64_t next = thread_random(); next < last; next = thread_random()) {
            last = next;
            is_odd = !is_odd;
        }
        if (is_odd) {
            return whole + (size_t)((unsigned __int128)first * mean >> 64);
        }
    }
}

static size_t current_mean_bytes(void)
{
    return (size_t)MEAN_BYTES << (storm_level(POOL_PROFILER_ALLOC) + heap_crowding());
}

/* The distance has no memory, so a long one may be cut short and drawn again. That way a thread
 * does not keep the mean of a storm that has passed. */
static void draw_point(void)
{
    size_t mean_bytes = current_mean_bytes();
    size_t distance = draw_exponential(mean_bytes);
    self.bytes_to_point = distance < DISTANCE_BYTES_MAX ? distance : DISTANCE_BYTES_MAX;
    self.point_weight = distance < DISTANCE_BYTES_MAX ? mean_bytes : 0;
}

static size_t weigh(size_t size)
{
    if (size >= MEAN_BYTES) {
        size_t mean_bytes = current_mean_bytes();
        if (size >= mean_bytes) {
            return size;
        }
        return thread_random() % mean_bytes < size ? mean_bytes : 0;
    }
    size_t weight = 0;
    while (size > self.bytes_to_point) {
        size -= self.bytes_to_point;
        weight += self.point_weight;
        draw_point();
    }
    self.bytes_to_point -= size;
    return weight;
}

static void record(void *block, struct weight *weight)
{
    storm_count_sample(POOL_PROFILER_ALLOC);
    struct desk *desk = sample_take_desk();
    if (desk == NULL) {
        return;
    }
    sample_draft(desk, &(struct origin){0});
    if (agent_runs(POOL_PROFILER_ALLOC)) {
        sample_publish(desk, &desk->draft, weight);
    }
    if (agent_runs(POOL_PROFILER_HEAP)) {
        weight->profiler = POOL_PROFILER_HEAP;
        heap_add(desk, block, weight);
    }
    sample_return_desk(desk);
}

/* The slow path. Returns `block`, which is NULL if the allocation failed. */
__attribute__((noinline)) static void *consider(void *block, size_t size)
{
    if (guard_is_held || block == NULL) {
        return block;
    }
    thread_adopt();
    switches_look();
    if (!agent_runs_any(WATCHERS)) {
        self.bytes_to_point = LOOK_EVERY_BYTES;
        self.point_weight = 0;
        return block;
    }
    struct weight weight = {.profiler = POOL_PROFILER_ALLOC, .value = (int64_t)weigh(size)};
    weight.is_thinned = (size_t)weight.value != size && current_mean_bytes() > MEAN_BYTES;
    struct guard guard;
    if (weight.value > 0 && guard_enter(&guard)) {
        record(block, &weight);
        guard_leave(&guard);
    }
    return block;
}

/* The fast path: whether the allocation is sure to be no sample. */
static inline bool passes(size_t size)
{
    if (__builtin_expect(size < self.bytes_to_point && size < MEAN_BYTES, 1)) {
        self.bytes_to_point -= size;
        return true;
    }
    return false;
}

static inline void *count(void *block, size_t size)
{
    return passes(size) ? block : consider(block, size);
}

__attribute__((noinline)) static void *malloc_slowly(size_t size)
{
    return count(REAL(malloc)(size), size);
}

EXPORT void *malloc(size_t size)
{
    __typeof__(&malloc) real = REAL_IF_FOUND(malloc);
    return real != NULL && passes(size) ? real(size) : malloc_slowly(size);
}

__attribute__((noinline)) static void free_slowly(void *block)
{
    heap_release(heap_take(block));
    REAL(free)(block);
}

EXPORT void free(void *ptr)
{
    __typeof__(&free) real = REAL_IF_FOUND(free);
    if (__builtin_expect(real != NULL && !heap_may_have(ptr), 1)) {
        real(ptr);
    } else {
        free_slowly(ptr);
    }
}

EXPORT void *realloc(void *ptr, size_t size)
{
    /* First, since another thread may get that address as soon as it is free. */
    struct heap_block *old = heap_take(ptr);
    void *block = REAL(realloc)(ptr, size);
    if (old != NULL && block == NULL && size != 0) {
        heap_put_back(old, ptr);
    } else if (old != NULL) {
        heap_release(old);
    }
    return count(block, size);
}

EXPORT void *calloc(size_t nmemb, size_t size)
{
    return count(REAL(calloc)(nmemb, size), nmemb * size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return count(REAL(memalign)(alignment, size), size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    return count(REAL(aligned_alloc)(alignment, size), size);
}

EXPORT int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    int failure = REAL(posix_memalign)(memptr, alignment, size);
    if (failure == 0) {
        count(*memptr, size);
    }
    return failure;
}

EXPORT void *valloc(size_t size)
{
    return count(REAL(valloc)(size), size);
}

EXPORT void *pvalloc(size_t size)
{
    return count(REAL(pvalloc)(size), size);
}
