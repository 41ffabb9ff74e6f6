#include "collector/drain/pool_modules.h"

#include "common/base/file.h"

#define REFRESH_EVERY_NS (60 * NS_PER_SECOND)
#define IDLE_AFTER_NS (SOURCE_PATIENCE_NS + NS_PER_SECOND)

enum {
    UNLISTED_MAX = 1024, /* Past it the oldest is released. */
    NUMBER_BYTES = 8,    /* A module's number is its offset in these. */
    ENTRY_BYTES_MAX = sizeof(struct pool_module) + POOL_MODULE_PATH_BYTES_MAX + 1,
};

/* A library that is held open in case the pool comes to list it. */
struct unlisted {
    struct sighting *sighting;
    struct source *source;
};

struct pool_modules {
    const struct pool_file *pool;
    struct symbols *symbols;
    GHashTable *by_number; /* To a struct listed_module, or to NULL for one that is malformed. */
    struct listed_module jit;
    size_t read_bytes; /* Entries that overlap could otherwise unfold without bound. */
    uint64_t next_at;  /* The first entry that has yet to be opened. */
    GPtrArray *asked;  /* Of struct listed_module. */
    struct survey *survey;
    GArray *unlisted;
};

static void clear_unlisted(void *data)
{
    struct unlisted *unlisted = data;
    sighting_free(unlisted->sighting);
    symbols_release(unlisted->source, clock_steady_ns());
}

static void free_listed(void *data)
{
    struct listed_module *listed = data;
    if (listed != NULL) {
        symbols_release(listed->source, clock_steady_ns());
        g_free(listed->module.path);
        g_free(listed->path);
        g_free(listed);
    }
}

struct pool_modules *pool_modules_new(const struct pool_file *pool, struct symbols *symbols)
{
    struct pool_modules *modules = g_new(struct pool_modules, 1);
    *modules = (struct pool_modules){
        .pool = pool,
        .symbols = symbols,
        .by_number = g_hash_table_new_full(NULL, NULL, NULL, free_listed),
        .jit = {.module = {.kind = MODULE_JIT}},
        .next_at = NUMBER_BYTES,
        .asked = g_ptr_array_new(),
        .survey = survey_new(),
        .unlisted = g_array_new(false, false, sizeof(struct unlisted)),
    };
    g_array_set_clear_func(modules->unlisted, clear_unlisted);
    return modules;
}

void pool_modules_free(struct pool_modules *modules)
{
    if (modules != NULL) {
        symbols_release(modules->jit.source, clock_steady_ns());
        g_hash_table_unref(modules->by_number);
        g_ptr_array_unref(modules->asked);
        survey_unref(modules->survey);
        g_array_unref(modules->unlisted);
        g_free(modules);
    }
}

/* Not through the mapping: the file may be short, and a read of a hole there would fill it. */
static bool read_table(const struct pool_modules *modules, uint64_t at, void *out, size_t size)
{
    off_t offset = (off_t)(pool_modules_at(modules->pool->identity.block_count) + at);
    return at + size <= POOL_MODULES_BYTES &&
           file_read_at(modules->pool->fd, out, size, offset) == (ssize_t)size;
}

/* 0 unless it is there. It is stored last, so it is read first, and alone. */
static size_t entry_bytes(const struct pool_modules *modules, uint64_t at)
{
    uint16_t bytes;
    bool is_sound = read_table(modules, at, &bytes, sizeof bytes) && bytes % NUMBER_BYTES == 0 &&
                    bytes > sizeof(struct pool_module) && bytes <= ENTRY_BYTES_MAX;
    return is_sound ? bytes : 0;
}

static enum module_kind kind_of(const struct pool_module *entry)
{
    if ((entry->flags & POOL_MODULE_VDSO) != 0) {
        return MODULE_VDSO;
    }
    return (entry->flags & POOL_MODULE_PROGRAM) != 0 ? MODULE_PROGRAM : MODULE_LIBRARY;
}

static struct listed_module *read_entry(struct pool_modules *modules, uint64_t at, size_t bytes)
{
    if (bytes == 0 || modules->read_bytes + bytes > POOL_MODULES_BYTES) {
        return NULL;
    }
    modules->read_bytes += bytes;
    union {
        struct pool_module entry;
        char bytes[ENTRY_BYTES_MAX];
    } copy;
    const struct pool_module *entry = &copy.entry;
    if (!read_table(modules, at, &copy, bytes) || entry->path_bytes > bytes - sizeof *entry) {
        return NULL;
    }
    struct listed_module *listed = g_new0(struct listed_module, 1);
    listed->module = (struct module){
        .kind = kind_of(entry),
        .path = g_strndup(entry->path, entry->path_bytes),
        .build_id = build_id_of(entry->build_id, entry->build_id_bytes),
        .address = entry->address,
    };
    listed->path = name_copy_text(listed->module.path, strlen(listed->module.path));
    listed->build_id = build_id_format(&listed->module.build_id);
    return listed;
}

static struct listed_module *add_entry(struct pool_modules *modules, uint64_t at, size_t bytes)
{
    struct listed_module *listed = read_entry(modules, at, bytes);
    g_hash_table_insert(modules->by_number, GUINT_TO_POINTER(at / NUMBER_BYTES), listed);
    return listed;
}

struct listed_module *pool_modules_find(struct pool_modules *modules, uint32_t number)
{
    void *listed = &modules->jit;
    if (number != 0 && !g_hash_table_lookup_extended(modules->by_number, GUINT_TO_POINTER(number),
                                                     NULL, &listed)) {
        uint64_t at = (uint64_t)number * NUMBER_BYTES;
        listed = add_entry(modules, at, entry_bytes(modules, at));
    }
    return listed;
}

/* The newest that fits, or NULL. */
static struct source *take_unlisted(struct pool_modules *modules, const struct module *module)
{
    for (guint i = modules->unlisted->len; i-- > 0;) {
        struct unlisted *unlisted = &g_array_index(modules->unlisted, struct unlisted, i);
        if (sighting_is_of(unlisted->sighting, module)) {
            struct source *source = g_steal_pointer(&unlisted->source);
            g_array_remove_index(modules->unlisted, i);
            return source;
        }
    }
    return NULL;
}

static void acquire(struct pool_modules *modules, struct listed_module *listed, int64_t now_ns)
{
    if (listed == NULL) {
        return;
    }
    listed->used_ns = now_ns;
    if (listed->source == NULL) {
        listed->source = take_unlisted(modules, &listed->module);
    }
    if (listed->source == NULL) {
        struct process_claim claim = pool_file_claim(modules->pool);
        listed->source = symbols_acquire(modules->symbols, &listed->module, &claim, now_ns);
    }
}

static gboolean is_sighted(void *number, void *value, void *sighting)
{
    (void)number;
    const struct listed_module *listed = value;
    return listed != NULL && sighting_is_of(sighting, &listed->module);
}

void pool_modules_collect(struct pool_modules *modules, int64_t now_ns)
{
    struct survey *survey = modules->survey;
    while (!survey->is_busy && survey->sightings->len > 0) {
        struct unlisted unlisted = {.sighting = g_ptr_array_steal_index_fast(survey->sightings, 0)};
        if (symbols_are_crowded(modules->symbols, survey->claim.owner) ||
            g_hash_table_find(modules->by_number, is_sighted, unlisted.sighting) != NULL) {
            sighting_free(unlisted.sighting);
            continue;
        }
        if (modules->unlisted->len == UNLISTED_MAX) {
            g_array_remove_index(modules->unlisted, 0);
        }
        unlisted.source =
            symbols_acquire(modules->symbols, &unlisted.sighting->module, &survey->claim, now_ns);
        g_array_append_val(modules->unlisted, unlisted);
    }
}

static void release_idle(struct pool_modules *modules, int64_t now_ns)
{
    g_array_set_size(modules->unlisted, 0);
    GHashTableIter all;
    void *value;
    g_hash_table_iter_init(&all, modules->by_number);
    while (g_hash_table_iter_next(&all, NULL, &value)) {
        struct listed_module *listed = value;
        if (listed != NULL && now_ns - listed->used_ns > IDLE_AFTER_NS) {
            symbols_release(g_steal_pointer(&listed->source), now_ns);
            listed->refresh_ns = 0;
        }
    }
}

void pool_modules_tick(struct pool_modules *modules, int64_t now_ns)
{
    const struct pool_file *pool = modules->pool;
    pool_modules_collect(modules, now_ns);
    if (symbols_are_crowded(modules->symbols, pool->claim.owner)) {
        release_idle(modules, now_ns);
    } else if (pool->is_alive && !pool->is_attached && !modules->survey->is_busy) {
        modules->survey->claim = pool_file_claim(pool);
        symbols_survey(modules->symbols, modules->survey);
    }
}

void pool_modules_update(struct pool_modules *modules, int64_t now_ns)
{
    uint64_t taken = pool_file_count(&modules->pool->profile->module_bytes, POOL_MODULES_BYTES);
    for (size_t bytes; modules->next_at < taken && (bytes = entry_bytes(modules, modules->next_at));
         modules->next_at += bytes) {
        if (!g_hash_table_contains(modules->by_number,
                                   GUINT_TO_POINTER(modules->next_at / NUMBER_BYTES))) {
            acquire(modules, add_entry(modules, modules->next_at, bytes), now_ns);
        }
    }
}

void pool_modules_refresh_jit(struct pool_modules *modules)
{
    modules->jit.refresh_ns = 0;
}

/* NULL if it has no source to ask. */
static struct listed_module *prepare(struct pool_modules *modules, uint32_t number, int64_t now_ns)
{
    struct listed_module *listed = pool_modules_find(modules, number);
    if (listed != NULL && !listed->is_asked) {
        listed->is_asked = true;
        g_ptr_array_add(modules->asked, listed);
        acquire(modules, listed, now_ns);
    }
    if (listed == NULL || listed->source == NULL) {
        return NULL;
    }
    /* A debug file may have been installed since the last process had this module, or this one. */
    if (now_ns >= listed->refresh_ns) {
        struct process_claim claim = pool_file_claim(modules->pool);
        listed->ticket = source_refresh(listed->source, &claim, now_ns);
        listed->refresh_ns = now_ns + REFRESH_EVERY_NS;
    }
    return listed;
}

bool pool_modules_ask(struct pool_modules *modules, const void *frames, size_t count,
                      int64_t now_ns)
{
    bool is_to_come = false;
    struct listed_module *listed = NULL;
    uint32_t number = UINT32_MAX;
    for (size_t i = 0; i < count; i++) {
        uint64_t frame;
        memcpy(&frame, (const char *)frames + i * sizeof frame, sizeof frame);
        if (pool_frame_module(frame) != number) {
            number = pool_frame_module(frame);
            listed = prepare(modules, number, now_ns);
        }
        if (listed != NULL &&
            source_ask(listed->source, listed->ticket, pool_frame_address(frame), now_ns)) {
            is_to_come = true;
        }
    }
    return is_to_come;
}

void pool_modules_start(struct pool_modules *modules, int64_t now_ns)
{
    for (guint i = 0; i < modules->asked->len; i++) {
        struct listed_module *listed = modules->asked->pdata[i];
        listed->is_asked = false;
        if (listed->source != NULL) {
            symbols_start(modules->symbols, listed->source, now_ns);
        }
    }
    g_ptr_array_set_size(modules->asked, 0);
}
