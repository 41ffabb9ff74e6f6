#include "collector/drain/pool_file.h"

#include "collector/drain/pool_modules.h"
#include "collector/drain/waiting.h"
#include "collector/drain/watch.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "proto/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ID_DIGITS = 16,
    /* A program creates its file, then locks it. One that is stopped in between gets this long. */
    UNLOCKED_GRACE_SECONDS = 60,
};

bool pool_file_id(const char *name, uint64_t *id)
{
    if (strspn(name, "0123456789abcdef") != ID_DIGITS ||
        strcmp(name + ID_DIGITS, RUN_DIR_POOL_SUFFIX) != 0) {
        return false;
    }
    *id = g_ascii_strtoull(name, NULL, 16);
    return true;
}

/* `attach` as root hands its file to our user just after making it, and only then fills it. */
static bool is_being_handed_over(int dir_fd, const char *name)
{
    struct stat status;
    return fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           (status.st_size == 0 || (status.st_uid == geteuid() && (status.st_mode & 0600) == 0600));
}

struct pool_file *pool_file_open(int dir_fd, const char *name, uint64_t id, struct error *err)
{
    /* Anyone can put a link or a pipe here, and we may be root. */
    int fd = openat(dir_fd, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno != ELOOP) {
        int cause = errno;
        errno = cause == EACCES && is_being_handed_over(dir_fd, name) ? ENOENT : cause;
        error_from_errno(err, "cannot open the pool '%s'%s", name,
                         errno == EACCES ? " (a collector that is root reads every user's)" : "");
        return NULL;
    }
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        error_set(err, ERROR_INVALID, "ignoring '%s', which is not a regular file", name);
        file_close(&fd);
        return NULL;
    }
    struct pool_file *pool = g_new0(struct pool_file, 1);
    pool->id = id;
    pool->name = g_strdup(name);
    pool->fd = fd;
    pool->is_alive = true;
    pool->claim = (struct process_claim){
        .owner = status.st_uid, .group = status.st_gid, .listed_ns = proc_clock_ns()};
    return pool;
}

void pool_file_free(struct pool_file *pool)
{
    if (pool != NULL) {
        fate_free(pool->fate);
        watch_free(pool->watch);
        waiting_free(pool->waiting);
        pool_modules_free(pool->modules);
        guarded_map_close(&pool->map);
        (void)close(pool->fd);
        g_free(pool->name);
        g_free(pool);
    }
}

bool pool_file_is_locked(const struct pool_file *pool)
{
    /* Asks without taking it, which could make a starting program's own attempt fail. */
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(pool->fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

static void follow(struct pool_file *pool, const struct pool_header *copy)
{
    pool->is_followed = true;
    uint32_t is_attached = 0;
    if (copy->has_profile != 0) {
        (void)file_read_at(pool->fd, &is_attached, sizeof is_attached,
                           POOL_PROFILE_AT + offsetof(struct pool_profile, is_attached));
    }
    bool is_held = pool_file_is_locked(pool);
    if (is_attached != 0 || (copy->exit_ticks != 0 && !is_held)) {
        return;
    }
    struct process_claim claim = pool->claim;
    claim.pid = copy->identity.pid;
    claim.pid_namespace = copy->identity.pid_namespace;
    claim.was_alive = true;
    /* Its pid may be another's by now, but not that of one who started before the pool was made. */
    if (!is_held) {
        int64_t age_ns = clock_wall_ns() - MAX(copy->identity.anchor_wall_ns, 0);
        if (age_ns < 0) {
            return;
        }
        claim.listed_ns = MIN(claim.listed_ns, proc_clock_ns() - age_ns);
    }
    pool->fate = fate_follow(pool->finder, &claim, pool->spare_fds);
}

static bool read_header(const struct pool_file *pool, uint64_t *magic, struct pool_header *header)
{
    /* The magic number first, since the program writes it last. */
    return file_read_at(pool->fd, magic, sizeof *magic, 0) >= 0 &&
           file_read_at(pool->fd, header, sizeof *header, 0) >= 0;
}

bool pool_file_follow(struct pool_file *pool)
{
    uint64_t magic = 0;
    struct pool_header header = {0};
    if (!pool->is_followed && read_header(pool, &magic, &header) && magic == POOL_MAGIC) {
        follow(pool, &header);
    }
    return pool->is_followed;
}

bool pool_file_notice_end(struct pool_file *pool)
{
    if (pool_file_is_locked(pool)) {
        return false;
    }
    (void)fate_judge(pool->fate);
    return true;
}

bool pool_file_exit_is_clean(const struct pool_file *pool)
{
    enum fate_verdict verdict = fate_judge(pool->fate);
    if (atomic_load(&pool->header->exit_ticks) == 0) {
        return verdict == FATE_CLEAN;
    }
    /* A program may die in the midst of its exit. After an exec, the signal was another's. */
    return verdict != FATE_SIGNALLED ||
           (pool->profile != NULL && atomic_load(&pool->profile->is_execing) != 0);
}

static bool adopt_identity(struct pool_file *pool, const struct pool_identity *identity)
{
    if (identity->version != POOL_VERSION || identity->clock >= POOL_CLOCKS ||
        identity->block_count == 0 || identity->block_count > POOL_BLOCKS_MAX) {
        return false;
    }
    struct pool_identity *copy = &pool->identity;
    *copy = *identity;
    copy->boot_id[sizeof copy->boot_id - 1] = '\0';
    copy->service[sizeof copy->service - 1] = '\0';
    copy->warning[sizeof copy->warning - 1] = '\0';
    copy->labels[sizeof copy->labels - 1] = '\0';
    return true;
}

/* An older agent does not say which are its own. One that has never had a wish runs no others. */
static void adopt_own_profilers(struct pool_profile *profile)
{
    if (profile->own_profilers != 0 || atomic_load(&profile->wish) != 0) {
        return;
    }
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if (atomic_load(&profile->reports[profiler].state) != POOL_PROFILER_OFF) {
            profile->own_profilers |= 1U << profiler;
        }
    }
}

static void adopt_header(struct pool_file *pool, const struct pool_header *copy)
{
    pool->header = (struct pool_header *)pool->map.base;
    pool->claim.pid = pool->identity.pid;
    pool->claim.pid_namespace = pool->identity.pid_namespace;
    pool->claim.created_wall_ns = pool->identity.anchor_wall_ns;
    pool->claim.was_alive = pool_file_is_locked(pool);
    /* `attach` gives its pool away between creating and publishing it. */
    struct stat status;
    if (fstat(pool->fd, &status) == 0) {
        pool->claim.owner = status.st_uid;
        pool->claim.group = status.st_gid;
    }
    if (copy->has_profile != 0) {
        pool->profile = (struct pool_profile *)(pool->map.base + POOL_PROFILE_AT);
        pool->is_attached = pool->profile->is_attached != 0;
        pool->claim.mount_namespace = pool->profile->mount_namespace;
        adopt_own_profilers(pool->profile);
        if (pool->profile->is_dotnet != 0) {
            pool->dotnet = (struct pool_dotnet *)(pool->map.base + POOL_DOTNET_AT);
            pool->audience.is_dotnet = true;
        }
    }
}

/* A copy that is made while they change is mended by the next, since the count grows after that. */
static void adopt_renaming(struct pool_file *pool)
{
    uint64_t renamings = atomic_load(&pool->profile->renamings);
    if (renamings != pool->renamings) {
        pool->renamings = renamings;
        struct pool_identity *copy = &pool->identity;
        memcpy(copy->service, pool->header->identity.service, sizeof copy->service - 1);
        memcpy(copy->labels, pool->header->identity.labels, sizeof copy->labels - 1);
    }
}

static enum pool_state judge_new_file(struct pool_file *pool, const struct stat *status)
{
    uint64_t magic = 0;
    struct pool_header header = {0};
    if (!read_header(pool, &magic, &header)) {
        return POOL_STARTING;
    }
    if (magic == POOL_MAGIC && header.identity.version > POOL_VERSION &&
        header.identity.version <= UINT16_MAX) {
        log_warn("leaving the pool '%s' alone: it has format version %u, and this Tailrace reads "
                 "version %d; upgrade Tailrace",
                 pool->name, header.identity.version, POOL_VERSION);
        return POOL_NEWER;
    }
    if (magic == POOL_MAGIC && adopt_identity(pool, &header.identity)) {
        if (!guarded_map_open(&pool->map, pool->fd, pool_file_bytes(pool->identity.block_count))) {
            log_warn("cannot map the pool '%s': %s", pool->name, g_strerror(errno));
            return POOL_STARTING;
        }
        adopt_header(pool, &header);
        if (!pool->is_followed) {
            follow(pool, &header);
        }
        /* In case the last collector was killed between freeing pages and saying so. */
        atomic_fetch_add(&pool->header->free_epoch, 1);
        return POOL_READY;
    }
    bool may_yet_lock =
        status->st_size == 0 && time(NULL) - status->st_mtime < UNLOCKED_GRACE_SECONDS;
    if (pool->is_alive || may_yet_lock) {
        return POOL_STARTING;
    }
    return magic == 0 && header.leases == 0 ? POOL_ABANDONED : POOL_DAMAGED;
}

void pool_file_inspect(struct pool_file *pool)
{
    struct stat status;
    /* The size first: a program that was seen to grow its file had locked it by then. */
    if (fstat(pool->fd, &status) != 0) {
        return;
    }
    pool->is_alive = pool_file_is_locked(pool);
    if (pool->state == POOL_STARTING) {
        pool->state = judge_new_file(pool, &status);
        /* It may have been grown and published just now. */
        if (pool->state == POOL_READY && fstat(pool->fd, &status) != 0) {
            return;
        }
        pool->is_alive = pool->is_alive || pool_file_is_locked(pool);
    }
    if (pool->state == POOL_READY &&
        (pool->map.has_faulted || (uint64_t)status.st_size < pool->map.size)) {
        pool->state = POOL_DAMAGED;
    }
    if (pool->state == POOL_READY && pool->profile != NULL) {
        adopt_renaming(pool);
    }
    if (pool->state == POOL_READY && pool->dotnet != NULL) {
        pool->caught_up_ns = (int64_t)pool_file_count(&pool->dotnet->caught_up_ticks, INT64_MAX);
    }
}

void pool_file_rest(struct pool_file *pool)
{
    if (pool->is_resident) {
        uint64_t blocks_at = pool_blocks_at(pool->identity.block_count);
        (void)madvise(pool->map.base + blocks_at, pool->map.size - blocks_at, MADV_DONTNEED);
        pool->is_resident = false;
    }
}

/* Not through the mapping, which ends before it. */
struct text pool_file_method_name(const struct pool_file *pool, uint64_t offset,
                                  char text[POOL_NAME_BYTES_MAX])
{
    struct pool_method method;
    off_t at = (off_t)(pool_methods_at(pool->identity.block_count) + offset);
    bool is_there = file_read_at(pool->fd, &method, sizeof method, at) == sizeof method &&
                    method.name_bytes <= POOL_NAME_BYTES_MAX &&
                    file_read_at(pool->fd, text, method.name_bytes, at + (off_t)sizeof method) ==
                        method.name_bytes;
    return (struct text){text, is_there ? method.name_bytes : 0};
}

bool pool_file_site_name(const struct pool_file *pool, uint64_t site, struct pool_site_name *name)
{
    if (site >= pool_file_count(&pool->header->site_count, POOL_SITES)) {
        return false;
    }
    const char *base = (const char *)pool->header;
    /* Pairs with the program's store, which follows the name. */
    uint64_t offset = atomic_load((const _Atomic uint32_t *)(base + POOL_SITES_AT) + site);
    struct pool_name entry;
    if (offset == 0 || offset + sizeof entry > POOL_NAMES_BYTES) {
        return false;
    }
    memcpy(&entry, base + POOL_NAMES_AT + offset, sizeof entry);
    name->category_bytes = entry.category_bytes;
    name->name_bytes = entry.name_bytes;
    size_t text_bytes = name->category_bytes + name->name_bytes;
    if (text_bytes > sizeof name->text || offset + sizeof entry + text_bytes > POOL_NAMES_BYTES) {
        return false;
    }
    memcpy(name->text, base + POOL_NAMES_AT + offset + sizeof entry, text_bytes);
    return true;
}

uint64_t pool_file_lost(const struct pool_file *pool, int cause)
{
    uint64_t lost = 0;
    for (int shard = 0; shard < POOL_LOSS_SHARDS; shard++) {
        lost += atomic_load(&pool->header->losses[shard].counts[cause]);
    }
    return MIN(lost, INT64_MAX);
}

uint64_t pool_file_unreported(const struct pool_file *pool, int cause)
{
    uint64_t lost = pool_file_lost(pool, cause);
    uint64_t reported = pool->header->ledger.reported[cause];
    return lost - MIN(lost, reported);
}

uint64_t pool_file_last_loss_ticks(const struct pool_file *pool)
{
    uint64_t last = 0;
    for (int shard = 0; shard < POOL_LOSS_SHARDS; shard++) {
        uint64_t ticks = atomic_load(&pool->header->losses[shard].last_ticks);
        last = MAX(last, ticks);
    }
    return last;
}
