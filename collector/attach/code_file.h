/* What a walk needs of one ELF file. The file is untrusted: it is read and not mapped, so that
 * cutting it short does no harm, and no descriptor is kept. */
#ifndef COLLECTOR_ATTACH_CODE_FILE_H
#define COLLECTOR_ATTACH_CODE_FILE_H

#include "collector/attach/step.h"
#include "collector/symbols/go_table.h"

struct code_file {
    struct build_id build_id;
    uint64_t table_bytes; /* The memory that its tables take. */

    Elf *elf;
    void *image; /* Of the vDSO. */
    GArray *segments;
    uint64_t entry;
    Dwarf_CFI *eh_frame;
    Dwarf *dwarf;
    struct go_table go;
};

/* Borrows `fd`. Tables that would take more than `room_bytes` are left out. NULL if it is not a
 * program or a library of this machine. */
struct code_file *code_file_read(int fd, uint64_t room_bytes);
/* The kernel gives every process the same one. NULL if it gives none. */
struct code_file *code_file_read_vdso(void);
/* Accepts NULL. */
void code_file_free(struct code_file *file);

/* The address that the file gives to the first byte of a mapping of its code. */
uint64_t code_file_address(const struct code_file *file, uint64_t offset, uint64_t bytes);

/* For g_free(). Never NULL. */
struct step *code_file_step(struct code_file *file, uint64_t address);

#endif
