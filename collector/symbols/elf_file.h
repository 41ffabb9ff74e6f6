/* An untrusted ELF file. It is read, not mapped, since its owner may shrink it. */
#ifndef COLLECTOR_SYMBOLS_ELF_FILE_H
#define COLLECTOR_SYMBOLS_ELF_FILE_H

#include "collector/symbols/module.h"

#include <gelf.h>

enum {
    /* The most that is read of one table, or of one file's debug information once unpacked. */
    ELF_FILE_READ_BYTES_MAX = 256 << 20
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elf, elf_end)

/* Needs elf_version() to have been called. Borrows `fd`, which may be -1. Returns NULL unless it is
 * a 64-bit ELF file within the limits. */
Elf *elf_file_begin(int fd);

/* These accept a NULL file. */
struct build_id elf_file_build_id(Elf *elf);
/* The section of that name, if it has contents in this file. */
Elf_Scn *elf_file_section(Elf *elf, const char *name, GElf_Shdr *header);
bool elf_file_has_dwarf(Elf *elf);
/* The size of its debug sections once unpacked. */
uint64_t elf_file_dwarf_bytes(Elf *elf);

/* Fills in `header` too. "" for a section with no name or no contents. */
const char *elf_file_section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header);
/* A section's contents, which last as long as the file; NULL if there are none, or too many. */
Elf_Data *elf_file_data(Elf_Scn *section);

/* Copies the bytes at `base` + `offset`, if all are there. Only `base` may be huge. */
static inline bool elf_file_copy(const Elf_Data *data, uint64_t base, uint64_t offset, void *out,
                                 size_t size)
{
    if (data == NULL || base > data->d_size || offset + size > data->d_size - base) {
        return false;
    }
    memcpy(out, (const char *)data->d_buf + base + offset, size);
    return true;
}

/* Returns `fd` if the file has that build id. Otherwise closes it, and returns -1. */
int elf_file_keep_if_built_as(int fd, const struct build_id *id);

#endif
