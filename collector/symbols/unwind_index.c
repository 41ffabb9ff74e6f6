#include "collector/symbols/unwind_index.h"

#include <dwarf.h>

/* The start of .eh_frame_hdr. */
struct header {
    uint8_t version;
    uint8_t encodings[3]; /* Of the next two fields, and of the entries. */
    int32_t tables_at;
    uint32_t count;
};

/* Both count from the header's address. */
struct entry {
    int32_t start;
    int32_t description;
};

/* The start of a function's description in .eh_frame. */
struct description {
    uint32_t bytes;
    uint32_t common_part;
    int32_t start; /* From this field's own address. */
    uint32_t code_bytes;
};

static bool read_header(const Elf_Data *index, struct header *header)
{
    static const uint8_t usual[] = {DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    return elf_file_copy(index, 0, 0, header, sizeof *header) && header->version == 1 &&
           memcmp(header->encodings, usual, sizeof usual) == 0;
}

void unwind_index_read(Elf *elf, unwind_index_visit *visit, void *context)
{
    GElf_Shdr index_section;
    const Elf_Data *index = elf_file_data(elf_file_section(elf, ".eh_frame_hdr", &index_section));
    struct header header;
    if (!read_header(index, &header)) {
        return;
    }
    GElf_Shdr tables_section;
    const Elf_Data *tables = elf_file_data(elf_file_section(elf, ".eh_frame", &tables_section));
    struct entry entry;
    for (uint64_t i = 0;
         tables != NULL && i < header.count &&
         elf_file_copy(index, sizeof header, i * sizeof entry, &entry, sizeof entry);
         i++) {
        uint64_t start = index_section.sh_addr + entry.start;
        uint64_t address = index_section.sh_addr + entry.description;
        struct description found;
        /* One that has another encoding gives another start, and is passed over. */
        if (elf_file_copy(tables, address - tables_section.sh_addr, 0, &found, sizeof found) &&
            address + offsetof(struct description, start) + found.start == start) {
            visit(context, start, start + found.code_bytes);
        }
    }
}
