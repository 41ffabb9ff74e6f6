/* An object is cut into pages, and each page that is kept is a file with a number that is never
 * used again. A hit opens the file, so no descriptor is held, and one that is gone or short is only
 * a miss. The lock covers the books alone, never the disk or the network. */
#include "server/cluster/s3/cache.h"

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/metrics.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    /* S3 takes about as long to begin an answer as to send this much. */
    PAGE_BYTES = 1 << 20,
    FETCH_PAGES_MAX = 4,
    BLOCK_BYTES = 4096,          /* The least that a file takes. */
    MEMORY_BYTES_MAX = 32 << 20, /* Of the pages that the disk would not take. */
};

/* One request for adjoining pages. Counted by g_atomic_rc_box. */
struct fetch {
    uint64_t offset;
    size_t bytes;
    bool is_done;
    GBytes *data; /* NULL if it failed. */
    struct error failure;
};

struct shelf {
    GQueue pages; /* The one that was read last is first. */
    uint64_t bytes;
    uint64_t limit_bytes;
};

struct page {
    char *key;
    uint64_t index;
    struct fetch *fetch; /* Until it is on a shelf. */
    struct shelf *shelf;
    GList place;
    size_t bytes;
    uint64_t file; /* On the disk's shelf. */
    GBytes *data;  /* On the memory's. */
};

struct cache {
    char *path;
    struct bucket *bucket;
    atomic_uint_fast64_t last_file;
    GMutex lock;
    GCond fetched;
    GHashTable *pages;
    struct shelf disk;
    struct shelf memory;
    uint64_t hits;
    uint64_t misses;
    uint64_t disk_failures;
};

/* What is left of a call of cache_read(). */
struct wish {
    const char *key;
    uint64_t object_bytes;
    uint64_t offset;
    uint64_t end;
    uint8_t *to;
};

/* The files. */

static char *file_path(const struct cache *cache, uint64_t file)
{
    return g_strdup_printf("%s/%ju", cache->path, (uintmax_t)file);
}

static bool read_file(const struct cache *cache, uint64_t file, const struct wish *wish,
                      size_t bytes)
{
    g_autofree char *path = file_path(cache, file);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    ssize_t got = file_read_at(fd, wish->to, bytes, (off_t)(wish->offset % PAGE_BYTES));
    (void)close(fd);
    return got == (ssize_t)bytes;
}

/* Returns its number, or 0. */
static uint64_t write_file(struct cache *cache, const void *data, size_t bytes)
{
    uint64_t file = ++cache->last_file;
    g_autofree char *path = file_path(cache, file);
    const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    int fd = open(path, flags, 0600);
    if (fd < 0 && errno == ENOENT && g_mkdir_with_parents(cache->path, 0700) == 0) {
        fd = open(path, flags, 0600);
    }
    bool is_written = fd >= 0 && file_write_at(fd, data, bytes, 0);
    if (fd >= 0 && close(fd) != 0) {
        is_written = false;
    }
    if (!is_written) {
        log_warn("cannot write to the cache in '%s': %s; more is read from S3", cache->path,
                 g_strerror(errno));
        (void)unlink(path);
    }
    return is_written ? file : 0;
}

static bool empty_directory(const char *path, struct error *err)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(GDir) directory = g_dir_open(path, 0, &failure);
    if (directory == NULL) {
        return error_set(err, ERROR_IO, "cannot open the cache: %s", failure->message);
    }
    for (const char *name; (name = g_dir_read_name(directory)) != NULL;) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        (void)unlink(file);
    }
    return true;
}

/* The books. All of these need the lock. */

static guint hash_page(const void *item)
{
    const struct page *page = item;
    return g_str_hash(page->key) * 8191 + (guint)page->index;
}

static gboolean is_same_page(const void *item, const void *other_item)
{
    const struct page *page = item;
    const struct page *other = other_item;
    return page->index == other->index && strcmp(page->key, other->key) == 0;
}

static void free_page(void *item)
{
    struct page *page = item;
    g_bytes_unref(page->data);
    g_free(page->key);
    g_free(page);
}

static struct page *find(const struct cache *cache, const char *key, uint64_t index)
{
    return g_hash_table_lookup(cache->pages, &(struct page){.key = (char *)key, .index = index});
}

static uint64_t room_for(size_t bytes)
{
    return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static void shelve(struct shelf *shelf, struct page *page)
{
    page->fetch = NULL;
    page->shelf = shelf;
    page->place.data = page;
    g_queue_push_head_link(&shelf->pages, &page->place);
    shelf->bytes += room_for(page->bytes);
}

/* Adds its file to those that unlock_and_remove() takes. */
static void drop(struct cache *cache, struct page *page, GSList **files)
{
    if (page->file != 0) {
        *files = g_slist_prepend(*files, file_path(cache, page->file));
    }
    g_queue_unlink(&page->shelf->pages, &page->place);
    page->shelf->bytes -= room_for(page->bytes);
    g_hash_table_remove(cache->pages, page);
}

static void trim(struct cache *cache, struct shelf *shelf, uint64_t bytes, GSList **files)
{
    while (shelf->bytes > bytes) {
        drop(cache, shelf->pages.tail->data, files);
    }
}

static void unlock_and_remove(struct cache *cache, GSList *files)
{
    g_mutex_unlock(&cache->lock);
    for (GSList *file = files; file != NULL; file = file->next) {
        (void)unlink(file->data);
    }
    g_slist_free_full(files, g_free);
}

/* What the wish spans, or more for a reader who has come through the pages before. */
static uint64_t pages_to_fetch(const struct cache *cache, const struct wish *wish)
{
    uint64_t first = wish->offset / PAGE_BYTES;
    uint64_t behind = 0;
    while (behind < MIN(first, FETCH_PAGES_MAX) &&
           find(cache, wish->key, first - behind - 1) != NULL) {
        behind++;
    }
    /* In a small cache, what is read ahead would push out what is in use. */
    uint64_t ahead = MIN(behind, cache->disk.limit_bytes / PAGE_BYTES / 16);
    return MIN(MAX((wish->end - 1) / PAGE_BYTES - first + 1, ahead), FETCH_PAGES_MAX);
}

static struct fetch *plan_fetch(struct cache *cache, const struct wish *wish)
{
    uint64_t first = wish->offset / PAGE_BYTES;
    uint64_t end = first + pages_to_fetch(cache, wish);
    struct fetch *fetch = g_atomic_rc_box_new0(struct fetch);
    fetch->offset = first * PAGE_BYTES;
    for (uint64_t index = first; index < end && index * PAGE_BYTES < wish->object_bytes &&
                                 find(cache, wish->key, index) == NULL;
         index++) {
        struct page *page = g_new(struct page, 1);
        *page = (struct page){.key = g_strdup(wish->key),
                              .index = index,
                              .fetch = fetch,
                              .bytes = MIN(wish->object_bytes - index * PAGE_BYTES, PAGE_BYTES)};
        g_hash_table_add(cache->pages, page);
        fetch->bytes += page->bytes;
    }
    return fetch;
}

/* Fetching. These take the lock. */

static void clear_fetch(void *item)
{
    g_bytes_unref(((struct fetch *)item)->data);
}

static void keep_page(struct cache *cache, const char *key, uint64_t index, const void *data,
                      size_t bytes)
{
    uint64_t file = write_file(cache, data, bytes);
    GBytes *copy = file == 0 ? g_bytes_new(data, bytes) : NULL;
    GSList *files = NULL;
    g_mutex_lock(&cache->lock);
    struct page *page = find(cache, key, index);
    page->file = file;
    page->data = copy;
    struct shelf *shelf = file != 0 ? &cache->disk : &cache->memory;
    shelve(shelf, page);
    trim(cache, shelf, shelf->limit_bytes, &files);
    if (file == 0) {
        /* The server needs a full disk's room for events more than for this. */
        cache->disk_failures++;
        trim(cache, &cache->disk, cache->disk.bytes / 2, &files);
    }
    unlock_and_remove(cache, files);
}

static void run_fetch(struct cache *cache, const char *key, struct fetch *fetch)
{
    g_autoptr(GByteArray) data = g_byte_array_sized_new((guint)fetch->bytes);
    bool is_fetched =
        bucket_get(cache->bucket, key, fetch->offset, fetch->bytes, data, &fetch->failure);
    g_mutex_lock(&cache->lock);
    fetch->data = is_fetched ? g_byte_array_free_to_bytes(g_steal_pointer(&data)) : NULL;
    fetch->is_done = true;
    for (size_t at = 0; !is_fetched && at < fetch->bytes; at += PAGE_BYTES) {
        g_hash_table_remove(cache->pages, find(cache, key, (fetch->offset + at) / PAGE_BYTES));
    }
    g_cond_broadcast(&cache->fetched);
    g_mutex_unlock(&cache->lock);
    for (size_t at = 0; is_fetched && at < fetch->bytes; at += PAGE_BYTES) {
        keep_page(cache, key, (fetch->offset + at) / PAGE_BYTES,
                  (const uint8_t *)g_bytes_get_data(fetch->data, NULL) + at,
                  MIN(fetch->bytes - at, PAGE_BYTES));
    }
}

/* Reading. */

static void advance(struct wish *wish, size_t bytes)
{
    wish->offset += bytes;
    wish->to += bytes;
}

/* `data` begins at `offset` of the object. */
static void take_data(struct wish *wish, GBytes *data, uint64_t offset)
{
    size_t bytes = MIN(wish->end, offset + g_bytes_get_size(data)) - wish->offset;
    memcpy(wish->to, (const uint8_t *)g_bytes_get_data(data, NULL) + (wish->offset - offset),
           bytes);
    advance(wish, bytes);
}

/* Takes nothing if the file is no good, and forgets its page. */
static void take_file(struct cache *cache, struct wish *wish, uint64_t file)
{
    size_t bytes = MIN(wish->end - wish->offset, PAGE_BYTES - wish->offset % PAGE_BYTES);
    if (read_file(cache, file, wish, bytes)) {
        advance(wish, bytes);
        return;
    }
    GSList *files = NULL;
    g_mutex_lock(&cache->lock);
    struct page *page = find(cache, wish->key, wish->offset / PAGE_BYTES);
    if (page != NULL && page->file == file) {
        cache->disk_failures++;
        drop(cache, page, &files);
    }
    unlock_and_remove(cache, files);
}

/* Gives up the lock. */
static void take_hit(struct cache *cache, struct wish *wish, struct page *page)
{
    cache->hits++;
    g_queue_unlink(&page->shelf->pages, &page->place);
    g_queue_push_head_link(&page->shelf->pages, &page->place);
    uint64_t file = page->file;
    g_autoptr(GBytes) data = file == 0 ? g_bytes_ref(page->data) : NULL;
    g_mutex_unlock(&cache->lock);
    if (file != 0) {
        take_file(cache, wish, file);
    } else {
        take_data(wish, data, wish->offset / PAGE_BYTES * PAGE_BYTES);
    }
}

/* Gives up the lock. `page` is NULL, or on its way. Those who wait for a fetch share its failure,
 * or each would wait for S3 in turn. */
static bool take_miss(struct cache *cache, struct wish *wish, const struct page *page,
                      struct error *err)
{
    cache->misses++;
    bool is_ours = page == NULL;
    struct fetch *fetch = is_ours ? plan_fetch(cache, wish) : g_atomic_rc_box_acquire(page->fetch);
    while (!is_ours && !fetch->is_done) {
        g_cond_wait(&cache->fetched, &cache->lock);
    }
    g_mutex_unlock(&cache->lock);
    if (is_ours) {
        run_fetch(cache, wish->key, fetch);
    }
    bool is_fetched = fetch->data != NULL;
    if (is_fetched) {
        take_data(wish, fetch->data, fetch->offset);
    } else {
        *err = fetch->failure;
    }
    g_atomic_rc_box_release_full(fetch, clear_fetch);
    return is_fetched;
}

bool cache_read(struct cache *cache, const char *key, uint64_t object_bytes, uint64_t offset,
                size_t bytes, GByteArray *out, struct error *err)
{
    if (offset > object_bytes || bytes > object_bytes - offset || bytes > G_MAXUINT) {
        return error_set(err, ERROR_INVALID, "'%s' in S3 has no %zu bytes at %ju", key, bytes,
                         (uintmax_t)offset);
    }
    if (cache->disk.limit_bytes < PAGE_BYTES) {
        return bucket_get(cache->bucket, key, offset, bytes, out, err);
    }
    g_byte_array_set_size(out, (guint)bytes);
    struct wish wish = {key, object_bytes, offset, offset + bytes, out->data};
    while (wish.offset < wish.end) {
        g_mutex_lock(&cache->lock);
        struct page *page = find(cache, key, wish.offset / PAGE_BYTES);
        if (page != NULL && page->fetch == NULL) {
            take_hit(cache, &wish, page);
        } else if (!take_miss(cache, &wish, page, err)) {
            return false;
        }
    }
    return true;
}

struct cache *cache_open(const char *path, uint64_t limit_bytes, struct bucket *bucket,
                         struct error *err)
{
    int fd = file_open_directory(path, err);
    if (fd < 0) {
        return NULL;
    }
    (void)close(fd);
    if (!empty_directory(path, err)) {
        return NULL;
    }
    struct cache *cache = g_new0(struct cache, 1);
    cache->path = g_strdup(path);
    cache->bucket = bucket;
    g_mutex_init(&cache->lock);
    g_cond_init(&cache->fetched);
    cache->pages = g_hash_table_new_full(hash_page, is_same_page, free_page, NULL);
    cache->disk.limit_bytes = limit_bytes;
    cache->memory.limit_bytes = MIN(limit_bytes, MEMORY_BYTES_MAX);
    return cache;
}

void cache_free(struct cache *cache)
{
    if (cache != NULL) {
        g_hash_table_unref(cache->pages);
        g_cond_clear(&cache->fetched);
        g_mutex_clear(&cache->lock);
        g_free(cache->path);
        g_free(cache);
    }
}

void cache_write_metrics(struct cache *cache, GString *out)
{
    g_mutex_lock(&cache->lock);
    metrics_gauge(out, "tailrace_cache_bytes", "Disk that the cache of S3 takes.",
                  (double)cache->disk.bytes);
    metrics_counter(out, "tailrace_cache_hits_total", "Reads of a page that the cache had.",
                    (double)cache->hits);
    metrics_counter(out, "tailrace_cache_misses_total", "Reads of a page that waited for S3.",
                    (double)cache->misses);
    metrics_counter(out, "tailrace_cache_disk_failures_total",
                    "Pages that the cache's disk would not take or give back.",
                    (double)cache->disk_failures);
    g_mutex_unlock(&cache->lock);
}
