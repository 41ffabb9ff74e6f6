/* One pool, as the collector sees it: the file, whether it can be used, and whether its program is
 * alive. Only `identity` is trusted, being a checked copy; the rest of the mapping is input. */
#ifndef COLLECTOR_DRAIN_POOL_FILE_H
#define COLLECTOR_DRAIN_POOL_FILE_H

#include "collector/drain/guarded_map.h"
#include "collector/proc/fate.h"
#include "collector/proc/process_finder.h"
#include "collector/recordings/recordings.h"
#include "common/base/error.h"
#include "proto/pool_dotnet.h"

#include <glib.h>

enum pool_state {
    POOL_STARTING, /* No magic number yet, or any more. */
    POOL_READY,
    POOL_ABANDONED, /* Its program died before it wrote anything. */
    POOL_DAMAGED,   /* Unreadable, or cut short: whatever is left is a loss. */
    POOL_NEWER,     /* Left alone, for a newer collector. */
};

struct pool_file {
    uint64_t id; /* From its name. */
    char *name;
    int fd;
    enum pool_state state;
    bool is_alive;
    bool is_followed;              /* Its process has been looked for. */
    struct process_finder *finder; /* The run directory's. */
    unsigned *spare_fds;           /* The run directory's, for `fate`. */
    struct process_claim claim;
    struct fate *fate; /* NULL unless that was found. */

    /* From the time it was first ready; `header` is NULL until then. */
    struct pool_header *header;
    struct pool_profile *profile; /* NULL unless it has profilers. */
    struct pool_dotnet *dotnet;   /* NULL unless it is of a .NET process. */
    int64_t caught_up_ns;         /* Its tracer had got so far when it was last inspected. */
    bool is_attached;             /* Its start and end are not its process's. */
    uint64_t renamings;           /* When `identity` was last copied. */
    struct watch *watch;
    struct pool_modules *modules; /* Both NULL until a round has met its `profile`. */
    struct waiting *waiting;
    struct guarded_map map;
    struct pool_identity identity;
    struct audience audience;
    uint64_t matched_renamings; /* `renamings` when the audience was found. */
    uint32_t wished_profilers;
    uint64_t gated_sites;    /* The sites below this have their gates set by the current rule. */
    uint64_t drained_leases; /* The lease count when it was last drained. */
    uint64_t events;         /* Spooled by this collector. */
    uint64_t used_pages;     /* When it was last drained, or found the spool full. */
    uint64_t lossless_ticks; /* When it last had no loss to report; 0 if never seen so. */
    bool is_resident;        /* Its pages count in our resident memory. */
    bool is_done;            /* All is spooled, so the file can go. */
};

/* Says whether a directory entry is named like a pool. */
bool pool_file_id(const char *name, uint64_t *id);

struct pool_file *pool_file_open(int dir_fd, const char *name, uint64_t id, struct error *err);
void pool_file_free(struct pool_file *pool);

/* Updates `state`, `is_alive`, the service and the labels. What is read after a program was found
 * dead is final. */
void pool_file_inspect(struct pool_file *pool);

/* What `is_alive` would be now. */
bool pool_file_is_locked(const struct pool_file *pool);
/* Looks for its process, once, so as to learn how that ends. Returns false while the pool has yet
 * to say which that is. Inspecting does this too, but a short program does not wait for a round. */
bool pool_file_follow(struct pool_file *pool);
/* For when somebody has closed the file. Returns whether the program has let go of it. */
bool pool_file_notice_end(struct pool_file *pool);
/* Of a program that was found dead: whether it is known to have exited or called exec. */
bool pool_file_exit_is_clean(const struct pool_file *pool);

/* As it stands now. After an exec the pid lives on, but as another program with another pool. */
static inline struct process_claim pool_file_claim(const struct pool_file *pool)
{
    struct process_claim claim = pool->claim;
    claim.was_alive = claim.was_alive && pool->is_alive;
    return claim;
}

/* Drops the blocks from our resident memory; they stay in the file. */
void pool_file_rest(struct pool_file *pool);

/* Reads a header count, capped at what the layout has room for. */
static inline uint64_t pool_file_count(const _Atomic uint64_t *count, uint64_t limit)
{
    /* Pairs with the program's announcement, which follows reserving that much. */
    uint64_t seen = atomic_load_explicit(count, memory_order_acquire);
    return MIN(seen, limit);
}

/* Copies a site's names, to `text`. Fails if it has none, or they are out of bounds. */
struct pool_site_name {
    size_t category_bytes;
    size_t name_bytes;
    char text[POOL_CATEGORY_BYTES_MAX + POOL_NAME_BYTES_MAX];
};
bool pool_file_site_name(const struct pool_file *pool, uint64_t site, struct pool_site_name *name);

/* Copies the name of a .NET method, to `text`. Empty if there is none at that offset. */
struct text pool_file_method_name(const struct pool_file *pool, uint64_t offset,
                                  char text[POOL_NAME_BYTES_MAX]);

/* The events that the program has counted as lost, and when it last lost one. */
uint64_t pool_file_lost(const struct pool_file *pool, int cause);
uint64_t pool_file_last_loss_ticks(const struct pool_file *pool);
/* Those of them that no frame has reported yet. */
uint64_t pool_file_unreported(const struct pool_file *pool, int cause);

#endif
