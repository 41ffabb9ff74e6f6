/* Where functions begin and end, by the unwind tables, which stripping leaves. */
#ifndef COLLECTOR_SYMBOLS_UNWIND_TABLES_H
#define COLLECTOR_SYMBOLS_UNWIND_TABLES_H

#include "collector/symbols/elf_file.h"

typedef void unwind_tables_visit(void *context, uint64_t start, uint64_t end);

/* Visits each function that .eh_frame describes, if that is encoded as compilers do. */
void unwind_tables_read(Elf *elf, unwind_tables_visit *visit, void *context);

#endif
