#include "collector/symbols/module_file.h"

#include "collector/proc/maps.h"
#include "collector/symbols/elf_file.h"
#include "common/base/clock.h"
#include "common/base/file.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct mapping {
    char link[64];       /* In the process's directory. */
    char path[PATH_MAX]; /* The kernel's, which a change of directory does not mislead. */
    uint64_t inode;      /* 0 unless a file of the module's name is mapped at its address. */
};

static struct mapping find_mapping(const struct module *module, const struct root *root)
{
    struct mapping mapping = {0};
    g_autofree char *name = g_path_get_basename(module->path);
    g_autoptr(GArray) files = maps_read(root->process_fd);
    for (guint i = 0; i < files->len; i++) {
        const struct mapped_file *file = &g_array_index(files, struct mapped_file, i);
        if (file->start <= module->address && module->address < file->end) {
            g_strlcpy(mapping.link, file->link, sizeof mapping.link);
            g_strlcpy(mapping.path, file->path, sizeof mapping.path);
            mapping.inode = strstr(file->path, name) != NULL ? file->inode : 0;
        }
    }
    return mapping;
}

/* The kernel gives every process the same one, so ours will do. */
static int open_vdso(const struct module *module)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = image == NULL ? -1 : memfd_create("vdso", MFD_CLOEXEC);
    if (fd >= 0 &&
        !file_write_at(fd, image, image->e_shoff + image->e_shnum * image->e_shentsize, 0)) {
        file_close(&fd);
    }
    return module->build_id.size == 0 ? fd : elf_file_keep_if_built_as(fd, &module->build_id);
}

static int open_by_build_id(const struct module *module, const struct root *root)
{
    const struct build_id *id = &module->build_id;
    int fd = elf_file_keep_if_built_as(root_open(root, module->path), id);
    if (fd < 0 && module->kind == MODULE_PROGRAM) {
        fd = elf_file_keep_if_built_as(root_open_mapped(root, "exe"), id);
    }
    if (fd < 0) {
        struct mapping mapping = find_mapping(module, root);
        fd = elf_file_keep_if_built_as(root_open_mapped(root, mapping.link), id);
        fd = fd >= 0 ? fd : elf_file_keep_if_built_as(root_open(root, mapping.path), id);
    }
    return fd;
}

static int keep_if_mapped(int fd, const struct mapping *mapping)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_ino != mapping->inode) {
        file_close(&fd);
    }
    return fd;
}

static int keep_if_older(int fd, int64_t wall_ns)
{
    struct stat status;
    if (fstat(fd, &status) != 0 ||
        status.st_ctim.tv_sec * NS_PER_SECOND + status.st_ctim.tv_nsec > wall_ns) {
        file_close(&fd);
    }
    return fd;
}

static int open_without_build_id(const struct module *module, const struct root *root,
                                 int64_t created_wall_ns)
{
    struct mapping mapping = find_mapping(module, root);
    int fd = root->is_foreign ? -1 : root_open(root, module->path);
    if (mapping.inode == 0) {
        return keep_if_older(fd, created_wall_ns);
    }
    fd = keep_if_mapped(fd, &mapping);
    if (fd < 0) {
        fd = root_open_mapped(root, mapping.link);
    }
    if (fd < 0 && !root->is_foreign) {
        fd = keep_if_mapped(root_open(root, mapping.path), &mapping);
    }
    return fd < 0 ? keep_if_mapped(root_open_mapped(root, "exe"), &mapping) : fd;
}

int module_file_open(const struct module *module, const struct root *root, int64_t created_wall_ns)
{
    if (module->kind == MODULE_VDSO) {
        return open_vdso(module);
    }
    return module->build_id.size > 0 ? open_by_build_id(module, root)
                                     : open_without_build_id(module, root, created_wall_ns);
}
