/* All that names the addresses of one module's file. One thread at a time, and not the drain
 * thread: these calls read files, and so does freeing, by closing them. */
#ifndef COLLECTOR_SYMBOLS_BINARY_H
#define COLLECTOR_SYMBOLS_BINARY_H

#include "collector/proc/root.h"
#include "collector/symbols/debug_info.h"
#include "collector/symbols/symbol_table.h"

#include <sys/stat.h>

/* Read-only for users. */
struct binary {
    struct build_id build_id;
    int fd;        /* The module's own file. Each is -1 until it is found. */
    int debug_fd;  /* A separate debug file. */
    int shared_fd; /* What dwz has taken out of that. */
    struct stat status;
    struct build_id shared_id;
    bool has_own_dwarf;
    bool has_read_own_file;
    bool has_new_files; /* Since `table` was read. */
    struct symbol_table *table;
    struct debug_info *info;
    bool has_tried_info;
};

struct binary *binary_new(void);
/* Accepts NULL. */
void binary_free(struct binary *binary);

/* Takes hold of the module's file, unless it has one as good. */
void binary_open(struct binary *binary, const struct module *module, const struct root *root,
                 int64_t created_wall_ns);

/* Looks for the debug files that it lacks, and reads the symbol tables. Returns whether names may
 * differ from those before. */
bool binary_load(struct binary *binary, const struct module *module, const struct root *root);

/* Whether it has every file that could add to its names. */
bool binary_is_complete(const struct binary *binary);
bool binary_lacks_debug_files(const struct binary *binary);

/* Asks debuginfod for those that it lacks. The next binary_load() takes them up. */
void binary_fetch(struct binary *binary);

/* The first call reads the debug information. */
struct name *binary_name(struct binary *binary, uint64_t address);

/* Frees the debug information, until it is next needed. */
void binary_rest(struct binary *binary);

#endif
