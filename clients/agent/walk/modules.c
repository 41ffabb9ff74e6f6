#include "clients/agent/walk/modules.h"

#include "clients/agent/agent.h"
#include "clients/agent/shared_pool.h"
#include "clients/sdk/fields.h"
#include "clients/sdk/mix.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

enum {
    PLACES = 4096,
    PROBES_MAX = 64,
    NUMBER_MASK = 0xffff,
    DIRECTORY_BYTES_MAX = 512, /* It is on the stack. */
};

/* A module as the loader has it. */
struct image {
    uintptr_t bias;
    const char *name;
    const ElfW(Phdr) * segments;
    size_t segment_count;
    struct slice build_id;
};

/* Zeroed by fork. */
static struct {
    _Atomic uint64_t reserved_bytes;
    /* A hash table of fingerprints, each with the module's number in its low bits. */
    _Atomic uint64_t places[PLACES];
} * known;

static char program_path[POOL_MODULE_PATH_BYTES_MAX + 1];
static struct image program;

static struct slice find_in_notes(const char *at, size_t size, size_t alignment)
{
    size_t mask = alignment == 8 ? 7 : 3;
    for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(at + offset);
        size_t content = (offset + sizeof *note + note->n_namesz + mask) & ~mask;
        if (content + note->n_descsz > size) {
            break;
        }
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
            memcmp(note + 1, "GNU", 4) == 0) {
            return (struct slice){at + content, note->n_descsz};
        }
        offset = (content + note->n_descsz + mask) & ~mask;
    }
    return slice_of(NULL);
}

/* A tool such as patchelf may leave a note's header behind, pointing at nothing. */
static bool is_loaded(const struct image *image, const ElfW(Phdr) * note)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const ElfW(Phdr) *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_R) != 0 &&
            note->p_vaddr >= segment->p_vaddr &&
            note->p_vaddr + note->p_filesz <= segment->p_vaddr + segment->p_filesz) {
            return true;
        }
    }
    return false;
}

static void find_build_id(struct image *image)
{
    image->build_id = slice_of(NULL);
    for (size_t i = 0; i < image->segment_count && image->build_id.size == 0; i++) {
        const ElfW(Phdr) *segment = &image->segments[i];
        if (segment->p_type == PT_NOTE && is_loaded(image, segment)) {
            image->build_id = find_in_notes((const char *)image->bias + segment->p_vaddr,
                                            segment->p_filesz, segment->p_align);
        }
    }
    if (image->build_id.size > POOL_BUILD_ID_BYTES_MAX) {
        image->build_id = slice_of(NULL);
    }
}

static void read_image(const struct dl_find_object *object, struct image *image)
{
    const struct link_map *map = object->dlfo_link_map;
    if (map == _r_debug.r_map) {
        *image = program;
        return;
    }
    *image = (struct image){.bias = map->l_addr, .name = map->l_name};
    const ElfW(Ehdr) *header = object->dlfo_map_start;
    size_t headers_end = header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr));
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && headers_end <= POOL_PAGE_BYTES) {
        image->segments = (const void *)((const char *)header + header->e_phoff);
        image->segment_count = header->e_phnum;
    }
    find_build_id(image);
}

static uint64_t hash_bytes(uint64_t hash, struct slice bytes)
{
    for (size_t at = 0; at < bytes.size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        fields_copy((char *)&word, bytes.data + at, fields_least(sizeof word, bytes.size - at));
        hash = mix(hash ^ word);
    }
    return hash;
}

static uint64_t fingerprint_of(const struct image *image)
{
    if (image->build_id.size > 0) {
        return hash_bytes(0, image->build_id);
    }
    struct slice segments = {(const char *)image->segments,
                             image->segment_count * sizeof *image->segments};
    return hash_bytes(hash_bytes(0, slice_of(image->name)), segments);
}

/* NULL if there is no room. */
static struct pool_module *reserve_entry(struct own_pool *pool, size_t bytes, uint32_t *number)
{
    uint64_t offset = 8 + atomic_fetch_add(&known->reserved_bytes, bytes);
    char *entry = (char *)pool->header + pool_modules_at(pool->block_count) + offset;
    if (offset + bytes > POOL_MODULES_BYTES || !own_pool_reserve(entry, bytes)) {
        return NULL;
    }
    own_pool_announce(&shared_pool_profile(pool)->module_bytes, offset + bytes);
    *number = offset / 8;
    return (struct pool_module *)entry;
}

/* Returns its number, or 0. */
__attribute__((noinline)) static uint32_t add_entry(struct own_pool *pool,
                                                    const struct image *image, uintptr_t start)
{
    bool is_vdso = start == getauxval(AT_SYSINFO_EHDR);
    struct slice name = slice_of(is_vdso ? "[vdso]" : image->name);
    char directory[DIRECTORY_BYTES_MAX];
    size_t directory_bytes = 0;
    if (!is_vdso && name.data[0] != '/' && getcwd(directory, sizeof directory) != NULL) {
        directory_bytes = strlen(directory);
        directory[directory_bytes++] = '/';
    }
    name.size = fields_least(name.size, POOL_MODULE_PATH_BYTES_MAX - directory_bytes);
    size_t bytes = pool_align(sizeof(struct pool_module) + directory_bytes + name.size);
    uint32_t number = 0;
    struct pool_module *entry = reserve_entry(pool, bytes, &number);
    if (entry == NULL) {
        return 0;
    }
    entry->path_bytes = directory_bytes + name.size;
    entry->build_id_bytes = image->build_id.size;
    entry->flags =
        (is_vdso ? POOL_MODULE_VDSO : 0) | (image->name == program_path ? POOL_MODULE_PROGRAM : 0);
    entry->address = start;
    memcpy(entry->build_id, image->build_id.data, image->build_id.size);
    memcpy(mempcpy(entry->path, directory, directory_bytes), name.data, name.size);
    atomic_store(&entry->bytes, bytes);
    return number;
}

/* Threads that race on a new module each add it, and either number serves. */
static uint32_t number_of(struct own_pool *pool, const struct image *image, uintptr_t start,
                          bool *is_new)
{
    uint64_t key = fingerprint_of(image) & ~(uint64_t)NUMBER_MASK;
    for (uint64_t probe = 0; probe < PROBES_MAX; probe++) {
        _Atomic uint64_t *place = &known->places[((key >> 32) + probe) % PLACES];
        uint64_t seen = atomic_load(place);
        if (seen == 0) {
            uint32_t number = add_entry(pool, image, start);
            *is_new = number != 0 && atomic_compare_exchange_strong(place, &seen, key | number);
            return number;
        }
        if ((seen & ~(uint64_t)NUMBER_MASK) == key) {
            return seen & NUMBER_MASK;
        }
    }
    return 0;
}

static bool find(struct own_pool *pool, uintptr_t address, struct module *module, bool *is_new)
{
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0) {
        return false;
    }
    struct image image;
    read_image(&object, &image);
    *module = (struct module){
        .start = (uintptr_t)object.dlfo_map_start,
        .end = (uintptr_t)object.dlfo_map_end,
        .bias = image.bias,
        .eh_index = object.dlfo_eh_frame,
        .number = number_of(pool, &image, (uintptr_t)object.dlfo_map_start, is_new),
    };
    return true;
}

bool modules_find(struct own_pool *pool, uintptr_t address, struct module *module)
{
    bool is_new = false;
    bool is_found = find(pool, address, module, &is_new);
    if (is_new) {
        own_pool_wake_collector();
    }
    return is_found;
}

/* The first is the program. */
static int read_program(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    program = (struct image){.bias = info->dlpi_addr,
                             .name = program_path,
                             .segments = info->dlpi_phdr,
                             .segment_count = info->dlpi_phnum};
    find_build_id(&program);
    return 1;
}

bool modules_start(void)
{
    dl_iterate_phdr(read_program, NULL);
    /* With no AT_BASE, the kernel ran the loader itself, and that was given the program's path. */
    const char *given = (const char *)getauxval(AT_EXECFN);
    if ((getauxval(AT_BASE) == 0 ||
         readlink("/proc/self/exe", program_path, sizeof program_path - 1) <= 0) &&
        given != NULL) {
        strncpy(program_path, given, sizeof program_path - 1);
    }
    known = agent_process_memory(sizeof *known);
    return known != NULL;
}

static int add_loaded(struct dl_phdr_info *info, size_t size, void *pool)
{
    (void)size;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type == PT_LOAD) {
            struct module module;
            bool is_new;
            find(pool, info->dlpi_addr + info->dlpi_phdr[i].p_vaddr, &module, &is_new);
            break;
        }
    }
    return 0;
}

void modules_add_loaded(struct own_pool *pool)
{
    dl_iterate_phdr(add_loaded, pool);
    own_pool_wake_collector();
}
