#include "collector/attach/code_cache.h"

#include <sys/stat.h>

enum {
    TABLE_BYTES_MAX = 256 << 20,
    FILE_TABLE_BYTES_MAX = 96 << 20,
    STEP_BITS = 15,
};

struct kept_step {
    uint64_t serial;
    uint64_t address;
    struct step *step;
};

struct code_cache {
    GHashTable *files; /* Of struct code, by GBytes that tell one version of one file. */
    struct code vdso;
    uint64_t serial;
    uint64_t table_bytes;
    struct kept_step steps[1 << STEP_BITS];
};

static void free_code(void *pointer)
{
    struct code *code = pointer;
    code_file_free(code->file);
    g_free(code);
}

struct code_cache *code_cache_new(void)
{
    struct code_cache *cache = g_new0(struct code_cache, 1);
    cache->files = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                         free_code);
    cache->vdso = (struct code){.file = code_file_read_vdso(), .serial = ++cache->serial};
    return cache;
}

void code_cache_free(struct code_cache *cache)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cache->steps); i++) {
        g_free(cache->steps[i].step);
    }
    g_hash_table_unref(cache->files);
    code_file_free(cache->vdso.file);
    g_free(cache);
}

static struct code *read_code(struct code_cache *cache, int fd, GBytes *key)
{
    if (TABLE_BYTES_MAX - cache->table_bytes < FILE_TABLE_BYTES_MAX) {
        code_cache_sweep(cache);
    }
    struct code_file *file =
        code_file_read(fd, MIN(TABLE_BYTES_MAX - cache->table_bytes, FILE_TABLE_BYTES_MAX));
    if (file == NULL) {
        return NULL;
    }
    struct code *code = g_new(struct code, 1);
    *code = (struct code){.file = file, .serial = ++cache->serial};
    cache->table_bytes += file->table_bytes;
    g_hash_table_insert(cache->files, g_bytes_ref(key), code);
    return code;
}

struct code *code_cache_take(struct code_cache *cache, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0) {
        return NULL;
    }
    const uint64_t version[] = {status.st_dev, status.st_ino, (uint64_t)status.st_size,
                                (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec};
    g_autoptr(GBytes) key = g_bytes_new(version, sizeof version);
    struct code *code = g_hash_table_lookup(cache->files, key);
    if (code == NULL) {
        code = read_code(cache, fd, key);
    }
    if (code != NULL) {
        code->users++;
    }
    return code;
}

struct code *code_cache_take_vdso(struct code_cache *cache)
{
    if (cache->vdso.file == NULL) {
        return NULL;
    }
    cache->vdso.users++;
    return &cache->vdso;
}

void code_release(struct code *code)
{
    if (code != NULL) {
        code->users--;
    }
}

void code_cache_sweep(struct code_cache *cache)
{
    GHashTableIter each;
    void *value = NULL;
    g_hash_table_iter_init(&each, cache->files);
    while (g_hash_table_iter_next(&each, NULL, &value)) {
        const struct code *code = value;
        if (code->users == 0) {
            cache->table_bytes -= code->file->table_bytes;
            g_hash_table_iter_remove(&each);
        }
    }
}

const struct step *code_cache_step(struct code_cache *cache, const struct code *code,
                                   uint64_t address)
{
    uint64_t hash = (address + (code->serial << 32)) * UINT64_C(0x9e3779b97f4a7c15);
    struct kept_step *kept = &cache->steps[hash >> (64 - STEP_BITS)];
    if (kept->serial != code->serial || kept->address != address) {
        g_free(kept->step);
        *kept = (struct kept_step){code->serial, address, code_file_step(code->file, address)};
    }
    return kept->step;
}
