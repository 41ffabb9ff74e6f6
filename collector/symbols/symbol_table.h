/* A file's functions by address, from its symbol tables, its stubs and Go's own table. It holds no
 * descriptor and never changes, so any thread may read it. */
#ifndef COLLECTOR_SYMBOLS_SYMBOL_TABLE_H
#define COLLECTOR_SYMBOLS_SYMBOL_TABLE_H

#include "collector/symbols/elf_file.h"

struct symbol_table;

/* Either file may be NULL. */
struct symbol_table *symbol_table_read(Elf *file, Elf *debug_file);

/* Both accept NULL. */
struct symbol_table *symbol_table_ref(struct symbol_table *table);
void symbol_table_unref(struct symbol_table *table);

/* The function that covers the address, demangled, for g_free(); or NULL. Accepts NULL. */
char *symbol_table_find(const struct symbol_table *table, uint64_t address);
/* For an address that has no name: where its function begins, or else itself. Accepts NULL. */
uint64_t symbol_table_find_start(const struct symbol_table *table, uint64_t address);
size_t symbol_table_bytes(const struct symbol_table *table);

#endif
