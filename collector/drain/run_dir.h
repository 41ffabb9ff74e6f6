/* The run directory: holding it, watching it, and keeping the list of its pools. */
#ifndef COLLECTOR_DRAIN_RUN_DIR_H
#define COLLECTOR_DRAIN_RUN_DIR_H

#include "collector/drain/pool_file.h"

enum {
    RUN_DIR_CREATED_MAX = 64
};

struct run_dir {
    const char *path;
    const struct recordings *recordings;
    int fd;
    int watch_fd;      /* Readable when a pool was created, is filling or has ended. */
    GPtrArray *pools;  /* Of struct pool_file, which it owns. */
    GHashTable *by_id; /* The same, by a pointer to their id. */
    struct process_finder *finder;
    unsigned creations;                    /* Files created since the last scan. */
    uint64_t created[RUN_DIR_CREATED_MAX]; /* Their ids, as far as they are pools and fit. */
    unsigned created_count;
    unsigned additions; /* Files created before that, but since run_dir_scan(). */
    guint pools_max;    /* Each takes a descriptor and a mapping, and the spool needs some too. */
    bool has_unlisted;  /* The last scan left pools out for that reason. */
    unsigned spare_fds; /* For following processes. */
    /* The time that following them between rounds has taken, in the second from `haste_from_ns`. */
    int64_t haste_ns;
    int64_t haste_from_ns;
};

/* Creates the directory if need be, locks it, and publishes the recordings for starting programs.
 * Both arguments are borrowed. */
struct run_dir *run_dir_open(const char *path, const struct recordings *recordings,
                             struct error *err);
void run_dir_free(struct run_dir *run_dir);

/* If somebody has deleted the directory, makes it again and returns true. `fd` is new then. */
bool run_dir_restore(struct run_dir *run_dir);

/* Empties `watch_fd`, and may add the pools that it tells of. Returns whether a program asked to be
 * drained. */
bool run_dir_read_watch(struct run_dir *run_dir);

/* Adds the pools that are new. */
void run_dir_scan(struct run_dir *run_dir);
/* The same, but only looks at those that `watch_fd` has told of, where it has told of all. */
void run_dir_scan_created(struct run_dir *run_dir);
/* Adds that pool if it is there and new, whatever the limit. */
void run_dir_add(struct run_dir *run_dir, uint64_t id);

/* How many programs were running when their pools were last inspected. */
unsigned run_dir_programs(const struct run_dir *run_dir);

/* Deletes the pools that are done, and forgets foreign ones that somebody else has deleted. */
void run_dir_sweep(struct run_dir *run_dir);

#endif
