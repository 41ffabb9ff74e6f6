/* Where functions begin and end, by the unwind tables, which stripping leaves. */
#ifndef COLLECTOR_SYMBOLS_UNWIND_INDEX_H
#define COLLECTOR_SYMBOLS_UNWIND_INDEX_H

#include "collector/symbols/elf_file.h"

typedef void unwind_index_visit(void *context, uint64_t start, uint64_t end);

/* Visits each function that .eh_frame_hdr lists, if that is encoded as linkers do. */
void unwind_index_read(Elf *elf, unwind_index_visit *visit, void *context);

#endif
