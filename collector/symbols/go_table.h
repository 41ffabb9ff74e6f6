/* The table of functions that Go's runtime needs, and that stripping therefore leaves. */
#ifndef COLLECTOR_SYMBOLS_GO_TABLE_H
#define COLLECTOR_SYMBOLS_GO_TABLE_H

#include "collector/symbols/elf_file.h"

typedef void go_table_visit(void *context, uint64_t start, uint64_t end, const char *name);

/* Visits each function of a program built by Go 1.18 or later; in any other file, none. */
void go_table_read(Elf *elf, go_table_visit *visit, void *context);

#endif
