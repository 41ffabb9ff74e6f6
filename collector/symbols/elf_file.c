#include "collector/symbols/elf_file.h"

#include "common/base/file.h"

#include <elfutils/libdwelf.h>

enum {
    NOTES_BYTES_MAX = 16 << 20,
    /* A .zdebug section starts with "ZLIB", then its unpacked size, high byte first. */
    ZDEBUG_SIZE_AT = 4,
};

/* libelf reads these whole when it is asked for a build id or a name, and a sparse file can make
 * them any size. */
static bool has_modest_tables(Elf *elf, const Elf64_Ehdr *file)
{
    uint64_t notes = 0;
    uint64_t strings = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) == NULL) {
            return false;
        }
        uint64_t size = MIN(header.sh_size, UINT32_MAX);
        bool is_packed = (header.sh_flags & SHF_COMPRESSED) != 0;
        notes += header.sh_type == SHT_NOTE ? size : 0;
        strings += header.sh_type != SHT_STRTAB ? 0 : is_packed ? UINT32_MAX : size;
    }
    for (int i = 0; i < file->e_phnum; i++) {
        GElf_Phdr segment;
        if (gelf_getphdr(elf, i, &segment) != NULL && segment.p_type == PT_NOTE) {
            notes += MIN(segment.p_filesz, UINT32_MAX);
        }
    }
    return notes <= NOTES_BYTES_MAX && strings <= ELF_FILE_READ_BYTES_MAX;
}

Elf *elf_file_begin(int fd)
{
    /* Counts beyond 16 bits are for object files, and libelf would allocate for each. */
    Elf64_Ehdr header;
    if (fd < 0 || file_read_at(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_phnum == PN_XNUM ||
        (header.e_shnum == 0 && header.e_shoff != 0)) {
        return NULL;
    }
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (elf != NULL && !has_modest_tables(elf, &header)) {
        elf_end(elf);
        return NULL;
    }
    return elf;
}

struct build_id elf_file_build_id(Elf *elf)
{
    const void *bytes = NULL;
    ssize_t size = elf == NULL ? 0 : dwelf_elf_gnu_build_id(elf, &bytes);
    return build_id_of(bytes, MAX(size, 0));
}

const char *elf_file_section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
    size_t names;
    const char *name = NULL;
    if (elf_getshdrstrndx(elf, &names) == 0 && gelf_getshdr(section, header) != NULL &&
        header->sh_type != SHT_NOBITS) {
        name = elf_strptr(elf, names, header->sh_name);
    }
    return name == NULL ? "" : name;
}

Elf_Scn *elf_file_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    Elf_Scn *section = elf_nextscn(elf, NULL);
    while (section != NULL && strcmp(elf_file_section_name(elf, section, header), name) != 0) {
        section = elf_nextscn(elf, section);
    }
    return section;
}

bool elf_file_has_dwarf(Elf *elf)
{
    GElf_Shdr header;
    return elf_file_section(elf, ".debug_info", &header) != NULL ||
           elf_file_section(elf, ".zdebug_info", &header) != NULL;
}

Elf_Data *elf_file_data(Elf_Scn *section)
{
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == NULL || header.sh_size > ELF_FILE_READ_BYTES_MAX) {
        return NULL;
    }
    Elf_Data *data = elf_getdata(section, NULL);
    return data == NULL || data->d_buf == NULL ? NULL : data;
}

static uint64_t unpacked_bytes(Elf_Scn *section, const GElf_Shdr *header, const char *name)
{
    uint64_t size = header->sh_size;
    GElf_Chdr packing;
    const Elf_Data *data;
    if ((header->sh_flags & SHF_COMPRESSED) != 0 && gelf_getchdr(section, &packing) != NULL) {
        size = packing.ch_size;
    } else if (strstr(name, ".zdebug") != NULL && (data = elf_file_data(section)) != NULL &&
               data->d_size >= ZDEBUG_SIZE_AT + sizeof size) {
        memcpy(&size, (const char *)data->d_buf + ZDEBUG_SIZE_AT, sizeof size);
        size = GUINT64_FROM_BE(size);
    }
    return MAX(size, header->sh_size);
}

uint64_t elf_file_dwarf_bytes(Elf *elf)
{
    uint64_t total = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        GElf_Shdr header = {0};
        const char *name = elf_file_section_name(elf, section, &header);
        if (strstr(name, "debug") != NULL) {
            bool is_too_big =
                total > ELF_FILE_READ_BYTES_MAX || header.sh_size > ELF_FILE_READ_BYTES_MAX - total;
            uint64_t size = is_too_big ? header.sh_size : unpacked_bytes(section, &header, name);
            total += MIN(size, UINT32_MAX);
        }
    }
    return total;
}

int elf_file_keep_if_built_as(int fd, const struct build_id *id)
{
    g_autoptr(Elf) elf = elf_file_begin(fd);
    struct build_id found = elf_file_build_id(elf);
    if (id->size == 0 || !build_id_equal(&found, id)) {
        file_close(&fd);
    }
    return fd;
}
