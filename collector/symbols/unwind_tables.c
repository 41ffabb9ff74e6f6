#include "collector/symbols/unwind_tables.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum {
    /* Compilers' shared entries have a few dozen. Each is parsed again for every description. */
    SHARED_ENTRY_BYTES_MAX = 256
};

/* The start of a function's description. */
struct bounds {
    int32_t start; /* From this field's own address. */
    uint32_t code_bytes;
};

/* Whether the descriptions that share the entry at `offset` start with a struct bounds. Compilers
 * give that encoding, the letter R, last. */
static bool has_usual_bounds(const unsigned char *ident, Elf_Data *tables, Dwarf_Off offset)
{
    Dwarf_Off next;
    Dwarf_CFI_Entry entry;
    uint32_t bytes = 0;
    if (!elf_file_copy(tables, offset, 0, &bytes, sizeof bytes) || bytes > SHARED_ENTRY_BYTES_MAX ||
        dwarf_next_cfi(ident, tables, true, offset, &next, &entry) != 0 ||
        !dwarf_cfi_cie_p(&entry)) {
        return false;
    }
    const Dwarf_CIE *common = &entry.cie;
    return strchr(common->augmentation, 'R') != NULL && common->augmentation_data_size > 0 &&
           common->augmentation_data[common->augmentation_data_size - 1] ==
               (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

void unwind_tables_read(Elf *elf, unwind_tables_visit *visit, void *context)
{
    GElf_Shdr section;
    Elf_Data *tables = elf_file_data(elf_file_section(elf, ".eh_frame", &section));
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = 0;
         tables != NULL && dwarf_next_cfi(ident, tables, true, offset, &offset, &entry) == 0;) {
        if (dwarf_cfi_cie_p(&entry) || !has_usual_bounds(ident, tables, entry.fde.CIE_pointer)) {
            continue;
        }
        uint64_t at = entry.fde.start - (const uint8_t *)tables->d_buf;
        struct bounds bounds;
        if (elf_file_copy(tables, at, 0, &bounds, sizeof bounds)) {
            uint64_t start = section.sh_addr + at + bounds.start;
            visit(context, start, start + bounds.code_bytes);
        }
    }
}
