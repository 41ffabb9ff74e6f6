#include "collector/attach/space.h"

#include "collector/proc/maps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DELETED " (deleted)"
#define VDSO "[vdso]"

enum {
    MAPPINGS_MAX = 65536
};

struct space {
    pid_t pid;
    pid_t witness;
    struct code_cache *cache;
    GArray *mappings; /* In order, and none overlap. */
};

static void clear_mapping(void *pointer)
{
    struct mapping *mapping = pointer;
    code_release(mapping->code);
    g_clear_pointer(&mapping->path, g_ref_string_release);
}

struct space *space_new(pid_t pid, struct code_cache *cache)
{
    struct space *space = g_new(struct space, 1);
    *space = (struct space){pid, pid, cache, g_array_new(FALSE, FALSE, sizeof(struct mapping))};
    g_array_set_clear_func(space->mappings, clear_mapping);
    return space;
}

void space_free(struct space *space)
{
    if (space != NULL) {
        g_array_unref(space->mappings);
        g_free(space);
    }
}

static struct mapping *mapping_at(const struct space *space, guint index)
{
    return index < space->mappings->len ? &g_array_index(space->mappings, struct mapping, index)
                                        : NULL;
}

struct space *space_copy(const struct space *space, pid_t pid)
{
    if (space == NULL) {
        return NULL;
    }
    struct space *copy = space_new(pid, space->cache);
    for (guint i = 0; i < space->mappings->len; i++) {
        space_add(copy, mapping_at(space, i));
    }
    return copy;
}

void space_set_witness(struct space *space, pid_t pid)
{
    space->witness = pid;
}

bool space_has_file(const struct space *space, const char *suffix)
{
    for (guint i = 0; i < space->mappings->len; i++) {
        const char *path = mapping_at(space, i)->path;
        if (path != NULL && g_str_has_suffix(path, suffix)) {
            return true;
        }
    }
    return false;
}

static guint first_ending_after(const struct space *space, uint64_t address)
{
    guint low = 0;
    guint high = space->mappings->len;
    while (low < high) {
        guint middle = (low + high) / 2;
        if (mapping_at(space, middle)->end > address) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

/* Makes `address` a boundary, and returns the index of the first mapping from there on. */
static guint split_at(struct space *space, uint64_t address)
{
    guint index = first_ending_after(space, address);
    struct mapping *lower = mapping_at(space, index);
    if (lower == NULL || lower->start >= address) {
        return index;
    }
    struct mapping upper = {
        .start = address,
        .end = lower->end,
        .offset = lower->offset + (address - lower->start),
        .inode = lower->inode,
        .path = lower->path == NULL ? NULL : g_ref_string_acquire(lower->path),
    };
    lower->end = address;
    g_array_insert_val(space->mappings, index + 1, upper);
    return index + 1;
}

static char *copy_path(const struct mapping *mapping)
{
    const char *path = mapping->path;
    if (path == NULL || (mapping->inode == 0 && strcmp(path, VDSO) != 0)) {
        return NULL;
    }
    size_t size = strlen(path) - (g_str_has_suffix(path, DELETED) ? strlen(DELETED) : 0);
    g_autofree char *bare = g_strndup(path, MIN(size, POOL_MODULE_PATH_BYTES_MAX));
    return g_ref_string_new_intern(bare);
}

static bool is_same(const struct mapping *a, const struct mapping *b)
{
    return a != NULL && a->start == b->start && a->end == b->end && a->offset == b->offset &&
           a->inode == b->inode && a->path == b->path;
}

void space_add(struct space *space, const struct mapping *mapping)
{
    struct mapping added = {.start = mapping->start,
                            .end = mapping->end,
                            .offset = mapping->offset,
                            .inode = mapping->inode,
                            .path = copy_path(mapping)};
    if (added.start >= added.end || space->mappings->len >= MAPPINGS_MAX ||
        is_same(mapping_at(space, first_ending_after(space, added.start)), &added)) {
        clear_mapping(&added);
        return;
    }
    guint first = split_at(space, added.start);
    guint after = split_at(space, added.end);
    if (after > first) {
        g_array_remove_range(space->mappings, first, after - first);
    }
    g_array_insert_val(space->mappings, first, added);
}

struct reading {
    struct space *space;
    const char *root; /* /proc puts it before the paths of a process under chroot. */
};

static void add_listed(void *context, const struct maps_line *line)
{
    const struct reading *reading = context;
    const char *path = line->path;
    if (reading->root != NULL && g_str_has_prefix(path, reading->root) &&
        path[strlen(reading->root)] == '/') {
        path += strlen(reading->root);
    }
    if (line->is_code) {
        space_add(reading->space, &(struct mapping){.start = line->start,
                                                    .end = line->end,
                                                    .offset = line->offset,
                                                    .inode = line->inode,
                                                    .path = (char *)path});
    }
}

void space_read(struct space *space)
{
    pid_t tid = proc_live_thread(space->pid);
    g_autofree char *root = g_file_read_link(proc_path(tid, "root").text, NULL);
    maps_visit(tid, add_listed, &(struct reading){space, root});
}

/* Takes a descriptor opened with O_PATH, so that a device or a pipe is never really opened. An
 * overlay's device numbers differ between `maps` and stat(), so only the inode is compared. */
static int open_if_mapped(int path_fd, const struct mapping *mapping)
{
    if (path_fd < 0) {
        return -1;
    }
    struct stat status;
    int fd = -1;
    if (fstat(path_fd, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_ino == mapping->inode) {
        fd = open(proc_path_of_fd(path_fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    (void)close(path_fd);
    return fd;
}

static int open_in_root(const char *root, const struct mapping *mapping)
{
    int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root_fd < 0) {
        return -1;
    }
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    int path_fd = (int)syscall(SYS_openat2, root_fd, mapping->path, &how, sizeof how);
    (void)close(root_fd);
    return open_if_mapped(path_fd, mapping);
}

/* `exe` and `map_files` reach a deleted file, the second only with CAP_CHECKPOINT_RESTORE. Our own
 * root serves once the process has ended. */
static int open_mapped_file(pid_t tid, struct mapping *mapping)
{
    int fd = open_if_mapped(open(proc_path(tid, "exe").text, O_PATH | O_CLOEXEC), mapping);
    mapping->is_program = fd >= 0;
    if (fd < 0) {
        fd = open_in_root(proc_path(tid, "root").text, mapping);
    }
    if (fd < 0) {
        struct proc_path link =
            proc_path(tid, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
        fd = open_if_mapped(open(link.text, O_PATH | O_CLOEXEC), mapping);
    }
    return fd >= 0 ? fd : open_in_root("/", mapping);
}

static void inspect(struct space *space, struct mapping *mapping)
{
    if (mapping->inode == 0) {
        mapping->code = code_cache_take_vdso(space->cache);
    } else {
        int fd = open_mapped_file(proc_live_thread(space->witness), mapping);
        mapping->is_program &= space->witness == space->pid;
        if (fd >= 0) {
            mapping->code = code_cache_take(space->cache, fd);
            (void)close(fd);
        }
    }
    mapping->file_start = mapping->code == NULL
                              ? mapping->offset
                              : code_file_address(mapping->code->file, mapping->offset,
                                                  mapping->end - mapping->start);
    /* JITs keep code in shared memory too, and their perf maps go by the process's addresses. */
    if (mapping->code == NULL &&
        (g_str_has_prefix(mapping->path, "/memfd:") || strcmp(mapping->path, "/dev/zero") == 0)) {
        g_clear_pointer(&mapping->path, g_ref_string_release);
    }
}

struct mapping *space_find(struct space *space, uint64_t address)
{
    struct mapping *mapping = mapping_at(space, first_ending_after(space, address));
    if (mapping == NULL || mapping->start > address) {
        return NULL;
    }
    if (!mapping->is_inspected && mapping->path != NULL) {
        inspect(space, mapping);
    }
    mapping->is_inspected = true;
    return mapping;
}
