/* The files of code that the sampled processes share, and the steps that were found in them.
 * One thread at a time. */
#ifndef COLLECTOR_ATTACH_CODE_CACHE_H
#define COLLECTOR_ATTACH_CODE_CACHE_H

#include "collector/attach/code_file.h"

struct code_cache;

struct code {
    struct code_file *file;
    uint64_t serial; /* Never used twice. */
    unsigned users;
};

struct code_cache *code_cache_new(void);
void code_cache_free(struct code_cache *cache);

/* Each returns NULL or what code_release() must get. The first borrows `fd`. Once the tables of
 * files in use take 256 MiB, further files come without theirs. */
struct code *code_cache_take(struct code_cache *cache, int fd);
struct code *code_cache_take_vdso(struct code_cache *cache);
/* Accepts NULL. */
void code_release(struct code *code);

/* Frees the files that nobody uses. */
void code_cache_sweep(struct code_cache *cache);

/* Lasts until the next call. A new step takes the place of the one that has the same hash. */
const struct step *code_cache_step(struct code_cache *cache, const struct code *code,
                                   uint64_t address);

#endif
