/* An allocator in the program itself, which takes a mutex and needs its constructor. */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    ARENA_BYTES = 256 << 20,
    ALIGNMENT = 16,
};

static _Alignas(4096) char arena[ARENA_BYTES];
static size_t used;
static volatile int is_ready;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void get_ready(void)
{
    is_ready = 1;
}

void *memalign(size_t alignment, size_t size)
{
    if (!is_ready) {
        abort();
    }
    alignment = alignment < ALIGNMENT ? ALIGNMENT : alignment;
    pthread_mutex_lock(&lock);
    size_t start = (used + ALIGNMENT + alignment - 1) / alignment * alignment;
    char *block = size < ARENA_BYTES && start + size < ARENA_BYTES ? arena + start : NULL;
    if (block != NULL) {
        used = start + size;
        memcpy(block - sizeof size, &size, sizeof size);
    }
    pthread_mutex_unlock(&lock);
    return block;
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = memalign(alignment, size);
    return *memptr == NULL ? ENOMEM : 0;
}

void *malloc(size_t size)
{
    return memalign(ALIGNMENT, size);
}

/* No memory is used twice, so all of it is zero. */
void *calloc(size_t nmemb, size_t size)
{
    return memalign(ALIGNMENT, nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
    void *block = memalign(ALIGNMENT, size);
    if (block != NULL && ptr != NULL) {
        size_t old_size;
        memcpy(&old_size, (char *)ptr - sizeof old_size, sizeof old_size);
        memcpy(block, ptr, old_size < size ? old_size : size);
    }
    return block;
}

/* A block of the C library's allocator must never arrive here. */
void free(void *ptr)
{
    if (ptr != NULL && (uintptr_t)ptr - (uintptr_t)arena >= ARENA_BYTES) {
        abort();
    }
}
