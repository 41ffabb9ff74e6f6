/* What a series of a segment's chunks have in common: their file, and for sealed blocks their
 * dictionary and summary. Any thread; each holds a reference. */
#ifndef SERVER_STORE_RUN_H
#define SERVER_STORE_RUN_H

#include "proto/shared_dictionary.h"
#include "server/store/segment_file.h"

#include <pthread.h>
#include <stdatomic.h>

/* Keeps the dictionaries that were used last, up to 192 MiB. It must outlive their runs. */
struct dictionary_cache;

struct dictionary_cache *dictionary_cache_new(void);
void dictionary_cache_free(struct dictionary_cache *cache);

struct run {
    uint64_t serial; /* No other run has it. */
    bool has_blocks;
    /* If it has bytes, the run stands for a whole remote segment whose index is still to fetch. */
    struct file_span unread_index;
    /* Set before readers learn of the run. */
    struct segment_file *file;
    struct dictionary_cache *cache;

    /* While a run is being written it keeps its dictionary, and readers leave these alone. */
    GArray *pieces; /* Of struct file_span. */
    struct file_span whole;
    struct file_span summary;
    /* How many blocks the summary is of. 0 until it is set. */
    atomic_uint summarised_blocks;
    atomic_bool is_damaged; /* Then the summary is not to be used. */

    pthread_mutex_t loading; /* So that readers do not all load the dictionary at once. */
    struct shared_dictionary *dictionary; /* Under the cache's lock, as is `link`. */
    GList link;
};

struct run *run_new(bool has_blocks);
struct run *run_ref(struct run *run);
/* Accepts NULL. The last one may wait for the disk. */
void run_unref(struct run *run);

/* Returns a reference, or NULL if it must be loaded. */
struct shared_dictionary *run_dictionary(struct run *run);
/* Takes a reference. Only a dictionary that can be loaded again is ever dropped. */
void run_keep_dictionary(struct run *run, struct shared_dictionary *dictionary, bool can_be_loaded);
/* For a run that has been written, whose dictionary no query may ever want. */
void run_drop_dictionary(struct run *run);

#endif
