/* The executable mappings of one process, and the files behind them. */
#ifndef COLLECTOR_ATTACH_SPACE_H
#define COLLECTOR_ATTACH_SPACE_H

#include "collector/attach/code_cache.h"

#include <sys/types.h>

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t inode;
    char *path; /* In the process's root; "[vdso]"; or NULL for code that has no file. */

    /* Set once space_find() has returned it. */
    bool is_inspected;
    bool is_program;
    struct code *code;   /* NULL if the file cannot be read. */
    uint64_t file_start; /* The address that the file gives to `start`. */

    uint32_t module; /* Its number in the pool, or 0 while it has none. */
};

struct space;

/* Borrows `cache`. It starts empty. */
struct space *space_new(pid_t pid, struct code_cache *cache);
/* The same mappings, for a forked child. NULL for NULL. */
struct space *space_copy(const struct space *space, pid_t pid);
/* Accepts NULL. */
void space_free(struct space *space);

/* Has it look for files in the root of another process, since its own has ended. */
void space_set_witness(struct space *space, pid_t pid);
/* Whether it has code from a file whose path ends so. */
bool space_has_file(const struct space *space, const char *suffix);

/* Adds what /proc lists now. */
void space_read(struct space *space);
/* Copies the first five members, and replaces what they overlap. Past 65,536 mappings it adds
 * none. */
void space_add(struct space *space, const struct mapping *mapping);

/* NULL if there is no code at the address. It may read the file. Lasts until the next addition. */
struct mapping *space_find(struct space *space, uint64_t address);

#endif
