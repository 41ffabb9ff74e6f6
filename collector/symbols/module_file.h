/* Finds the very file that a process has mapped. Waits for file systems. */
#ifndef COLLECTOR_SYMBOLS_MODULE_FILE_H
#define COLLECTOR_SYMBOLS_MODULE_FILE_H

#include "collector/proc/root.h"
#include "collector/symbols/module.h"

/* Returns a descriptor for the caller to close, or -1. The file has the module's build id. Where
 * there is none, it is the one mapped now, or has not changed since `created_wall_ns`. */
int module_file_open(const struct module *module, const struct root *root, int64_t created_wall_ns);

#endif
