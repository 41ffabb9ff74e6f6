#include "server/store/run.h"

enum {
    CACHE_BYTES = 192 << 20,
    ENTRY_BYTES = 8 << 10, /* What even the smallest dictionary takes. */
};

struct dictionary_cache {
    pthread_mutex_t lock;
    GQueue by_use; /* Of struct run, the longest unused first. */
    size_t bytes;
};

struct dictionary_cache *dictionary_cache_new(void)
{
    struct dictionary_cache *cache = g_new0(struct dictionary_cache, 1);
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void dictionary_cache_free(struct dictionary_cache *cache)
{
    if (cache != NULL) {
        pthread_mutex_destroy(&cache->lock);
        g_free(cache);
    }
}

struct run *run_new(bool has_blocks)
{
    struct run *run = g_atomic_rc_box_new0(struct run);
    static _Atomic uint64_t last_serial;
    run->serial = ++last_serial;
    run->has_blocks = has_blocks;
    run->pieces = g_array_new(FALSE, FALSE, sizeof(struct file_span));
    pthread_mutex_init(&run->loading, NULL);
    return run;
}

struct run *run_ref(struct run *run)
{
    return g_atomic_rc_box_acquire(run);
}

/* With the lock held. */
static struct shared_dictionary *take_dictionary(struct run *run)
{
    if (run->link.data != NULL) {
        g_queue_unlink(&run->cache->by_use, &run->link);
        run->cache->bytes -= ENTRY_BYTES + run->dictionary->memory_bytes;
        run->link.data = NULL;
    }
    return g_steal_pointer(&run->dictionary);
}

void run_drop_dictionary(struct run *run)
{
    if (run->cache != NULL) {
        pthread_mutex_lock(&run->cache->lock);
        struct shared_dictionary *dictionary = take_dictionary(run);
        pthread_mutex_unlock(&run->cache->lock);
        shared_dictionary_unref(dictionary);
    }
}

static void release(void *box)
{
    struct run *run = box;
    run_drop_dictionary(run);
    segment_file_unref(run->file);
    g_array_unref(run->pieces);
    pthread_mutex_destroy(&run->loading);
}

void run_unref(struct run *run)
{
    if (run != NULL) {
        g_atomic_rc_box_release_full(run, release);
    }
}

struct shared_dictionary *run_dictionary(struct run *run)
{
    struct dictionary_cache *cache = run->cache;
    pthread_mutex_lock(&cache->lock);
    struct shared_dictionary *dictionary =
        run->dictionary == NULL ? NULL : shared_dictionary_ref(run->dictionary);
    if (run->link.data != NULL) {
        g_queue_unlink(&cache->by_use, &run->link);
        g_queue_push_tail_link(&cache->by_use, &run->link);
    }
    pthread_mutex_unlock(&cache->lock);
    return dictionary;
}

void run_keep_dictionary(struct run *run, struct shared_dictionary *dictionary, bool can_be_loaded)
{
    struct dictionary_cache *cache = run->cache;
    g_autoptr(GPtrArray) dropped =
        g_ptr_array_new_with_free_func((GDestroyNotify)shared_dictionary_unref);
    pthread_mutex_lock(&cache->lock);
    g_ptr_array_add(dropped, take_dictionary(run));
    run->dictionary = shared_dictionary_ref(dictionary);
    if (can_be_loaded) {
        run->link.data = run;
        g_queue_push_tail_link(&cache->by_use, &run->link);
        cache->bytes += ENTRY_BYTES + dictionary->memory_bytes;
    }
    while (cache->bytes > CACHE_BYTES) {
        g_ptr_array_add(dropped, take_dictionary(cache->by_use.head->data));
    }
    pthread_mutex_unlock(&cache->lock);
}
