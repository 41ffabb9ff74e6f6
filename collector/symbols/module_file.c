#include "collector/symbols/module_file.h"

#include "collector/symbols/elf_file.h"
#include "common/base/clock.h"
#include "common/base/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    MAPS_FIELDS = 6, /* range, rights, offset, device, inode, path */
};

struct mapping {
    char link[64];  /* In the process's directory. */
    uint64_t inode; /* 0 unless a file of the module's name is mapped at its address. */
};

static void read_mapping(const char *line, const struct module *module, struct mapping *mapping)
{
    char *rest;
    uint64_t start = g_ascii_strtoull(line, &rest, 16);
    uint64_t end = *rest == '-' ? g_ascii_strtoull(rest + 1, NULL, 16) : 0;
    if (module->address < start || module->address >= end) {
        return;
    }
    g_snprintf(mapping->link, sizeof mapping->link, "map_files/%" PRIx64 "-%" PRIx64, start, end);
    g_auto(GStrv) fields = g_strsplit(line, " ", MAPS_FIELDS);
    g_autofree char *name = g_path_get_basename(module->path);
    if (g_strv_length(fields) == MAPS_FIELDS && strstr(fields[MAPS_FIELDS - 1], name) != NULL) {
        mapping->inode = g_ascii_strtoull(fields[MAPS_FIELDS - 2], NULL, 10);
    }
}

static struct mapping find_mapping(const struct module *module, const struct root *root)
{
    struct mapping mapping = {0};
    int fd = openat(root->process_fd, "maps", O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (maps == NULL) {
        root_close(&fd);
        return mapping;
    }
    char *line = NULL;
    size_t capacity = 0;
    while (mapping.link[0] == '\0' && getline(&line, &capacity, maps) > 0) {
        read_mapping(line, module, &mapping);
    }
    free(line);
    (void)fclose(maps);
    return mapping;
}

/* The kernel gives every process the same one, so ours will do. */
static int open_vdso(const struct module *module)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int fd = image == NULL ? -1 : memfd_create("vdso", MFD_CLOEXEC);
    if (fd >= 0 &&
        !file_write_at(fd, image, image->e_shoff + image->e_shnum * image->e_shentsize, 0)) {
        root_close(&fd);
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
    }
    return fd;
}

static int keep_if_mapped(int fd, const struct mapping *mapping)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_ino != mapping->inode) {
        root_close(&fd);
    }
    return fd;
}

static int keep_if_older(int fd, int64_t wall_ns)
{
    struct stat status;
    if (fstat(fd, &status) != 0 ||
        status.st_ctim.tv_sec * NS_PER_SECOND + status.st_ctim.tv_nsec > wall_ns) {
        root_close(&fd);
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
