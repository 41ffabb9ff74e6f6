#include "collector/symbols/binary.h"

#include "collector/symbols/debug_files.h"
#include "collector/symbols/module_file.h"
#include "common/base/file.h"

struct binary *binary_new(void)
{
    struct binary *binary = g_new(struct binary, 1);
    *binary = (struct binary){.fd = -1, .debug_fd = -1, .shared_fd = -1};
    return binary;
}

void binary_rest(struct binary *binary)
{
    debug_info_free(g_steal_pointer(&binary->info));
    binary->has_tried_info = false;
}

void binary_free(struct binary *binary)
{
    if (binary != NULL) {
        binary_rest(binary);
        symbol_table_unref(binary->table);
        file_close(&binary->fd);
        file_close(&binary->debug_fd);
        file_close(&binary->shared_fd);
        g_free(binary);
    }
}

/* A descriptor keeps a file that is deleted or renamed over, but not one that is written over. */
static bool is_intact(const struct binary *binary, int fd)
{
    if (binary->build_id.size > 0) {
        g_autoptr(Elf) elf = elf_file_begin(fd);
        struct build_id now = elf_file_build_id(elf);
        return build_id_equal(&now, &binary->build_id);
    }
    struct stat now;
    return fd != binary->fd ||
           (fstat(fd, &now) == 0 && now.st_size == binary->status.st_size &&
            memcmp(&now.st_mtim, &binary->status.st_mtim, sizeof now.st_mtim) == 0);
}

void binary_open(struct binary *binary, const struct module *module, const struct root *root,
                 int64_t created_wall_ns)
{
    if (module->build_id.size > 0) {
        binary->build_id = module->build_id;
    }
    int fd = module_file_open(module, root, created_wall_ns);
    struct stat status;
    /* Of two files from one build, the larger is the less stripped. */
    if (fstat(fd, &status) != 0 || (binary->fd >= 0 && status.st_size <= binary->status.st_size &&
                                    is_intact(binary, binary->fd))) {
        file_close(&fd);
        return;
    }
    binary_rest(binary);
    file_close(&binary->fd);
    binary->fd = fd;
    binary->status = status;
    binary->has_new_files = true;
    g_autoptr(Elf) elf = elf_file_begin(fd);
    binary->build_id = elf_file_build_id(elf);
    binary->has_own_dwarf = elf_file_has_dwarf(elf);
}

static int dwarf_fd(const struct binary *binary)
{
    return binary->has_own_dwarf ? binary->fd : binary->debug_fd;
}

static void adopt(struct binary *binary, int *place, int fd)
{
    *place = fd;
    binary->has_new_files = binary->has_new_files || fd >= 0;
}

bool binary_load(struct binary *binary, const struct module *module, const struct root *root)
{
    g_autoptr(Elf) file = is_intact(binary, binary->fd) ? elf_file_begin(binary->fd) : NULL;
    if (dwarf_fd(binary) < 0) {
        adopt(binary, &binary->debug_fd,
              debug_files_find(root, &binary->build_id, file, module->path));
    }
    g_autoptr(Elf) debug_file =
        is_intact(binary, binary->debug_fd) ? elf_file_begin(binary->debug_fd) : NULL;
    Elf *dwarf_file = binary->has_own_dwarf ? file : debug_file;
    binary->shared_id = debug_files_shared_id(dwarf_file);
    if (binary->shared_fd < 0) {
        adopt(binary, &binary->shared_fd, debug_files_find_shared(root, dwarf_file, module->path));
    }
    if (!binary->has_new_files) {
        return false;
    }
    binary_rest(binary);
    symbol_table_unref(binary->table);
    binary->table = symbol_table_read(file, debug_file);
    binary->has_new_files = false;
    binary->has_read_own_file = file != NULL;
    return true;
}

bool binary_is_complete(const struct binary *binary)
{
    return binary->has_read_own_file && !binary_lacks_debug_files(binary);
}

bool binary_lacks_debug_files(const struct binary *binary)
{
    return dwarf_fd(binary) < 0 || (binary->shared_id.size > 0 && binary->shared_fd < 0);
}

void binary_fetch(struct binary *binary)
{
    if (dwarf_fd(binary) < 0) {
        adopt(binary, &binary->debug_fd, debug_files_fetch(&binary->build_id));
    }
    g_autoptr(Elf) dwarf_file = elf_file_begin(dwarf_fd(binary));
    binary->shared_id = debug_files_shared_id(dwarf_file);
    if (binary->shared_id.size > 0 && binary->shared_fd < 0) {
        adopt(binary, &binary->shared_fd, debug_files_fetch(&binary->shared_id));
    }
}

struct name *binary_name(struct binary *binary, uint64_t address)
{
    if (!binary->has_tried_info && is_intact(binary, dwarf_fd(binary))) {
        binary->info = debug_info_read(dwarf_fd(binary), binary->shared_fd);
    }
    binary->has_tried_info = true;
    struct name_frame frames[NAME_FRAMES_MAX];
    size_t count = debug_info_find(binary->info, address, frames);
    /* DWARF has the name in the source, such as __libc_read, and the table the one for callers. */
    char *function = symbol_table_find(binary->table, address);
    if (function != NULL) {
        g_free(frames[count - 1].function);
        frames[count - 1].function = function;
    }
    return name_new(frames, count);
}
