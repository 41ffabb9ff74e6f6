#include "collector/drain/run_dir.h"

#include "collector/recordings/start_files.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/base/log.h"
#include "proto/run_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long the watch may wait for one pool, and take for all of them in a second. */
#define HASTE_EACH_NS (10 * NS_PER_MS)
#define HASTE_MAX_NS (100 * NS_PER_MS)

/* Like /tmp: every user's programs add pools, and only we and their owners remove them. */
static const mode_t shared_mode = 01777;

enum {
    POOLS_MAX = 30000, /* Well within the kernel's default of 65,530 mappings. */
    HASTE_PAUSE_US = 20,
};

static guint share_of_fds(unsigned parts)
{
    return MIN(file_descriptors_max() / parts, POOLS_MAX);
}

static bool make_directory(const char *path, struct error *err)
{
    if (access(path, F_OK) == 0) {
        return true;
    }
    if (g_mkdir_with_parents(path, 0755) != 0 || chmod(path, shared_mode) != 0) {
        return error_from_errno(err, "cannot create the run directory '%s'", path);
    }
    return true;
}

static bool take_directory(struct run_dir *run_dir, struct error *err)
{
    if (!make_directory(run_dir->path, err)) {
        return false;
    }
    int fd = file_open_directory(run_dir->path, err);
    if (fd < 0) {
        return false;
    }
    if (!file_lock_directory(fd, run_dir->path, "collector", err)) {
        (void)close(fd);
        return false;
    }
    file_close(&run_dir->fd);
    run_dir->fd = fd;

    /* Neither of these is worth refusing to collect over. */
    if (inotify_add_watch(run_dir->watch_fd, run_dir->path,
                          IN_ATTRIB | IN_CREATE | IN_CLOSE_WRITE) < 0) {
        log_warn("cannot watch '%s', so filling pools will not be drained early: %s", run_dir->path,
                 g_strerror(errno));
    }
    start_files_publish(fd, run_dir->recordings);
    return true;
}

struct run_dir *run_dir_open(const char *path, const struct recordings *recordings,
                             struct error *err)
{
    struct run_dir *run_dir = g_new(struct run_dir, 1);
    *run_dir = (struct run_dir){
        .path = path,
        .recordings = recordings,
        .fd = -1,
        /* The rest is for symbols, the spool, and a server in the same process. */
        .pools_max = share_of_fds(2),
        .spare_fds = share_of_fds(16),
        .pools = g_ptr_array_new_with_free_func((GDestroyNotify)pool_file_free),
        .by_id = g_hash_table_new(hash_int64, g_int64_equal),
        .finder = process_finder_new(),
    };
    run_dir->watch_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (run_dir->watch_fd < 0) {
        error_from_errno(err, "cannot watch '%s'; check fs.inotify.max_user_instances", path);
    } else if (take_directory(run_dir, err)) {
        return run_dir;
    }
    run_dir_free(run_dir);
    return NULL;
}

void run_dir_free(struct run_dir *run_dir)
{
    if (run_dir == NULL) {
        return;
    }
    g_hash_table_unref(run_dir->by_id);
    g_ptr_array_unref(run_dir->pools);
    process_finder_free(run_dir->finder);
    file_close(&run_dir->watch_fd);
    file_close(&run_dir->fd);
    g_free(run_dir);
}

bool run_dir_restore(struct run_dir *run_dir)
{
    if (!file_is_deleted(run_dir->fd)) {
        return false;
    }
    log_warn("the run directory '%s' was deleted; making it again", run_dir->path);
    struct error err;
    if (!take_directory(run_dir, &err)) {
        log_warn("%s", err.message);
        return false;
    }
    return true;
}

/* The kernel tells of a file before its program has written it, and of its closing before the lock
 * has gone. Either takes microseconds more, and no news follows. */
static void try_briefly(bool (*attempt)(struct pool_file *), struct pool_file *pool,
                        int64_t deadline_ns)
{
    while (!attempt(pool) && clock_steady_ns() < deadline_ns) {
        g_usleep(HASTE_PAUSE_US);
    }
}

/* By the next round, a process may have been reaped, and nothing would tell how it ended. */
static void follow_at_once(struct run_dir *run_dir, uint64_t id, bool is_new)
{
    int64_t now_ns = clock_steady_ns();
    if (now_ns - run_dir->haste_from_ns >= NS_PER_SECOND) {
        run_dir->haste_from_ns = now_ns;
        run_dir->haste_ns = 0;
    }
    if (run_dir->haste_ns >= HASTE_MAX_NS) {
        return;
    }
    if (is_new && run_dir->pools->len < run_dir->pools_max) {
        run_dir_add(run_dir, id);
    }
    struct pool_file *pool = g_hash_table_lookup(run_dir->by_id, &id);
    if (pool != NULL && (is_new || pool->fate != NULL)) {
        try_briefly(is_new ? pool_file_follow : pool_file_notice_end, pool, now_ns + HASTE_EACH_NS);
    }
    run_dir->haste_ns += clock_steady_ns() - now_ns;
}

bool run_dir_read_watch(struct run_dir *run_dir)
{
    _Alignas(struct inotify_event) char buffer[8192];
    bool is_asked = false;
    ssize_t size = read(run_dir->watch_fd, buffer, sizeof buffer);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(buffer + at);
        run_dir->creations += (event->mask & (IN_CREATE | IN_Q_OVERFLOW)) != 0;
        uint64_t id;
        if ((event->mask & (IN_CREATE | IN_CLOSE_WRITE)) != 0 && pool_file_id(event->name, &id)) {
            bool is_new = (event->mask & IN_CREATE) != 0;
            if (is_new && run_dir->created_count < RUN_DIR_CREATED_MAX) {
                run_dir->created[run_dir->created_count++] = id;
            }
            follow_at_once(run_dir, id, is_new);
        }
        /* An event without a name is about the directory itself. */
        is_asked = is_asked || event->len == 0;
        at += (ssize_t)(sizeof *event + event->len);
    }
    return is_asked;
}

void run_dir_add(struct run_dir *run_dir, uint64_t id)
{
    if (g_hash_table_contains(run_dir->by_id, &id)) {
        return;
    }
    g_autofree char *name = g_strdup_printf("%016" PRIx64 RUN_DIR_POOL_SUFFIX, id);
    struct error err;
    struct pool_file *pool = pool_file_open(run_dir->fd, name, id, &err);
    if (pool != NULL) {
        pool->finder = run_dir->finder;
        pool->spare_fds = &run_dir->spare_fds;
        g_ptr_array_add(run_dir->pools, pool);
        g_hash_table_insert(run_dir->by_id, &pool->id, pool);
    } else if (err.code != ERROR_NOT_FOUND) {
        log_warn("in '%s': %s", run_dir->path, err.message);
    }
}

void run_dir_scan(struct run_dir *run_dir)
{
    run_dir->creations = 0;
    run_dir->created_count = 0;
    run_dir->additions = 0;
    run_dir->has_unlisted = false;
    struct dirent **entries = NULL;
    int count = scandirat(run_dir->fd, ".", &entries, NULL, NULL);
    if (count < 0) {
        log_warn("cannot list '%s': %s", run_dir->path, g_strerror(errno));
    }
    for (int i = 0; i < count; i++) {
        uint64_t id;
        if (pool_file_id(entries[i]->d_name, &id) && !g_hash_table_contains(run_dir->by_id, &id)) {
            run_dir->has_unlisted = run_dir->pools->len >= run_dir->pools_max;
            if (!run_dir->has_unlisted) {
                run_dir_add(run_dir, id);
            }
        }
        free(entries[i]);
    }
    free(entries);
}

void run_dir_scan_created(struct run_dir *run_dir)
{
    unsigned additions = run_dir->additions + run_dir->creations;
    if (run_dir->created_count < run_dir->creations ||
        run_dir->pools->len + run_dir->creations > run_dir->pools_max) {
        run_dir_scan(run_dir);
    }
    for (unsigned i = 0; i < run_dir->created_count; i++) {
        run_dir_add(run_dir, run_dir->created[i]);
    }
    run_dir->creations = 0;
    run_dir->created_count = 0;
    run_dir->additions = additions;
}

/* A pool that cannot be deleted stays listed as done, so that it is not reported again. */
static bool remove_pool(struct run_dir *run_dir, const struct pool_file *pool)
{
    if (pool->state == POOL_NEWER) {
        return file_is_deleted(pool->fd);
    }
    if (pool->is_done && unlinkat(run_dir->fd, pool->name, 0) != 0 && errno != ENOENT) {
        log_warn("cannot delete the pool '%s': %s", pool->name, g_strerror(errno));
        return false;
    }
    return pool->is_done;
}

void run_dir_sweep(struct run_dir *run_dir)
{
    for (guint i = run_dir->pools->len; i-- > 0;) {
        struct pool_file *pool = run_dir->pools->pdata[i];
        if (remove_pool(run_dir, pool)) {
            g_hash_table_remove(run_dir->by_id, &pool->id);
            g_ptr_array_remove_index(run_dir->pools, i);
        }
    }
}

unsigned run_dir_programs(const struct run_dir *run_dir)
{
    unsigned programs = 0;
    for (guint i = 0; i < run_dir->pools->len; i++) {
        const struct pool_file *pool = run_dir->pools->pdata[i];
        programs += pool->header != NULL && pool->is_alive;
    }
    return programs;
}
