/* Finds the files that hold a module's debug information. Each call returns a descriptor for the
 * caller to close, or -1. */
#ifndef COLLECTOR_SYMBOLS_DEBUG_FILES_H
#define COLLECTOR_SYMBOLS_DEBUG_FILES_H

#include "collector/proc/root.h"
#include "collector/symbols/elf_file.h"

/* By build id, in the process's root and then in ours; or else by the debuglink of `file`, which
 * may be NULL and lies at `path`. */
int debug_files_find(const struct root *root, const struct build_id *id, Elf *file,
                     const char *path);

/* The build id of the file that dwz has moved a part of this one to; its size is 0 for none. */
struct build_id debug_files_shared_id(Elf *file);
int debug_files_find_shared(const struct root *root, Elf *file, const char *path);

/* Whether DEBUGINFOD_URLS names a server. */
bool debug_files_have_server(void);
/* Asks those servers, which may take minutes. */
int debug_files_fetch(const struct build_id *id);

#endif
