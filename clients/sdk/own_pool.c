#include "clients/sdk/own_pool.h"

#include "clients/sdk/hex.h"
#include "proto/meeting.h"
#include "proto/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* After mlockall(MCL_FUTURE), a new mapping counts against the limit on locked memory and is backed
 * in full. One that starts as a page and is unlocked before it grows is neither. */
void *own_map_sparse(size_t bytes, int flags, int fd)
{
    void *seed = mmap(NULL, 1, PROT_NONE, flags, fd, 0);
    if (seed == MAP_FAILED) {
        return NULL;
    }
    void *whole = MAP_FAILED;
    if (munlock(seed, 1) == 0 && mprotect(seed, 1, PROT_READ | PROT_WRITE) == 0) {
        whole = mremap(seed, 1, bytes, MREMAP_MAYMOVE);
    }
    if (whole == MAP_FAILED) {
        (void)munmap(seed, 1);
        return NULL;
    }
    return whole;
}

void *own_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return NULL;
    }
    (void)madvise(memory, bytes, MADV_DONTFORK);
    return memory;
}

bool own_pool_reserve(void *start, size_t bytes)
{
    size_t skew = (uintptr_t)start % getauxval(AT_PAGESZ);
    int saved_errno = errno;
    bool is_backed = madvise((char *)start - skew, bytes + skew, MADV_POPULATE_WRITE) == 0;
    errno = saved_errno;
    return is_backed;
}

void own_pool_announce(_Atomic uint64_t *count, uint64_t value)
{
    /* Pairs with the acquire load of whoever reads up to the count. */
    uint64_t seen = atomic_load(count);
    while (seen < value && !atomic_compare_exchange_weak(count, &seen, value)) {
    }
}

bool region_reserve(struct region *region, uint64_t bytes)
{
    uint64_t reserved = atomic_load(&region->reserved_bytes);
    if (bytes <= reserved) {
        return true;
    }
    uint64_t wanted = (bytes + POOL_PAGE_BYTES - 1) / POOL_PAGE_BYTES * POOL_PAGE_BYTES;
    if (!own_pool_reserve(region->base + reserved, wanted - reserved)) {
        return false;
    }
    own_pool_announce(&region->reserved_bytes, wanted);
    return true;
}

void own_pool_count_loss(struct own_pool *pool, enum pool_loss cause, uint64_t events)
{
    struct pool_loss_shard *shard =
        &pool->header->losses[(unsigned)sched_getcpu() % POOL_LOSS_SHARDS];
    atomic_store_explicit(&shard->last_ticks, pool_ticks(pool->clock), memory_order_relaxed);
    atomic_fetch_add(&shard->counts[cause], events);
}

void own_pool_wake_collector(void)
{
    /* Needs no descriptor, and works for any user, since all may write to the directory. */
    (void)utimensat(AT_FDCWD, settings_get()->run_dir, NULL, 0);
}

/* Leaves `out`, which starts zeroed, empty if the file cannot be read. */
static void read_kernel_text(const char *path, char *out, size_t room)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        if (read(fd, out, room - 1) < 0) {
            out[0] = '\0';
        }
        (void)close(fd);
    }
}

enum pool_clock own_pool_choose_clock(void)
{
    char source[32] = {0};
    read_kernel_text("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                     sizeof source);
    return strcmp(source, POOL_COUNTER_CLOCKSOURCE) == 0 ? POOL_CLOCK_COUNTER
                                                         : POOL_CLOCK_MONOTONIC;
}

/* Anyone may create files in the run directory, so one counts only from an owner who could switch
 * our events off anyway. */
int own_open_trusted(const char *run_dir, const char *name)
{
    int dir_fd = open(run_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) {
        return -1;
    }
    int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat file;
    struct stat dir;
    bool trusted = fd >= 0 && fstat(fd, &file) == 0 && fstat(dir_fd, &dir) == 0 &&
                   (file.st_uid == 0 || file.st_uid == geteuid() || file.st_uid == dir.st_uid);
    if (fd >= 0 && !trusted) {
        (void)close(fd);
    }
    (void)close(dir_fd);
    return trusted ? fd : -1;
}

/* Without one, all is on until the collector finds the pool. */
static void read_rule(const char *run_dir, struct pool_rule *rule)
{
    int fd = own_open_trusted(run_dir, RUN_DIR_RULE);
    if (fd < 0) {
        return;
    }
    if (read(fd, rule, sizeof *rule) != sizeof *rule || rule->magic != POOL_RULE_MAGIC ||
        rule->version != POOL_VERSION) {
        memset(rule, 0, sizeof *rule);
    }
    (void)close(fd);
}

/* Growing a file past this limit would kill the program with SIGXFSZ. */
static bool is_allowed_size(uint64_t bytes)
{
    struct rlimit limit;
    errno = EFBIG;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

/* The mapping keeps the lock alive after the descriptor is closed. */
static bool map_new_file(struct own_pool *pool)
{
    uint64_t bytes = pool->file_bytes;
    int fd = open(pool->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        return false;
    }
    struct flock lock = {.l_type = F_WRLCK};
    if (is_allowed_size(bytes) && fcntl(fd, F_OFD_SETLK, &lock) == 0 && fchmod(fd, 0600) == 0 &&
        ftruncate(fd, (off_t)bytes) == 0) {
        pool->header = own_map_sparse(bytes, MAP_SHARED, fd);
    }
    (void)close(fd);
    /* A child that inherited the mapping would keep the lock. */
    return pool->header != NULL && madvise(pool->header, bytes, MADV_DONTFORK) == 0 &&
           own_pool_reserve(pool->header, sizeof *pool->header);
}

static void fill_header(struct own_pool *pool, const struct settings *settings)
{
    struct pool_identity *identity = &pool->header->identity;
    *identity = settings->identity;
    identity->clock = pool->clock;
    identity->id = pool->id;
    identity->pid = getpid();
    struct stat pid_namespace;
    if (stat("/proc/self/ns/pid", &pid_namespace) == 0) {
        identity->pid_namespace = pid_namespace.st_ino;
    }
    read_kernel_text("/proc/sys/kernel/random/boot_id", identity->boot_id,
                     sizeof identity->boot_id);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    identity->anchor_ticks = pool_ticks(pool->clock);
    identity->anchor_wall_ns = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
    read_rule(settings->run_dir, &pool->header->rules[0]);
}

/* All of it but the mapping. */
static struct own_pool *new_pool(const struct settings *settings, uint64_t id,
                                 enum pool_clock clock)
{
    uint64_t seed;
    if (getrandom(&seed, sizeof seed, GRND_INSECURE) != sizeof seed) {
        return NULL;
    }
    struct own_pool *pool = own_memory(sizeof *pool);
    if (pool == NULL) {
        return NULL;
    }
    pool->clock = clock;
    pool->block_count = settings->identity.block_count;
    pool->id = id;
    pool->seed = seed;
    char *name = stpcpy(stpcpy(pool->path, settings->run_dir), "/");
    memcpy(hex_write(name, id, 16), RUN_DIR_POOL_SUFFIX, sizeof RUN_DIR_POOL_SUFFIX);
    return pool;
}

static void place_regions(struct own_pool *pool)
{
    char *base = (char *)pool->header;
    pool->gates.base = base + POOL_GATES_AT;
    pool->sites.base = base + POOL_SITES_AT;
    pool->names.base = base + POOL_NAMES_AT;
    pool->cells.base = base + POOL_CELLS_AT;
    pool->leases.base = base + POOL_LEASES_AT;
    pool->blocks.base = base + pool_blocks_at(pool->block_count);
}

struct own_pool *own_pool_create(const struct settings *settings, uint64_t extra_bytes)
{
    uint64_t id;
    if (access(settings->run_dir, F_OK) != 0 ||
        getrandom(&id, sizeof id, GRND_INSECURE) != sizeof id) {
        return NULL;
    }
    struct own_pool *pool = new_pool(settings, id, own_pool_choose_clock());
    if (pool == NULL) {
        return NULL;
    }
    pool->file_bytes = pool_file_bytes(pool->block_count) + extra_bytes;
    if (!map_new_file(pool)) {
        int cause = errno;
        own_pool_discard(pool);
        errno = cause;
        return NULL;
    }
    place_regions(pool);
    fill_header(pool, settings);
    return pool;
}

struct own_pool *own_pool_borrow(const struct settings *settings)
{
    struct meeting_loan loan;
    if (&tailrace_agent_meeting == NULL ||
        !tailrace_agent_meeting.borrow_pool(settings->run_dir, &settings->identity, &loan)) {
        return NULL;
    }
    struct own_pool *pool = new_pool(settings, loan.id, loan.clock);
    if (pool != NULL) {
        pool->header = loan.header;
        place_regions(pool);
    }
    return pool;
}

void own_pool_discard(struct own_pool *pool)
{
    if (pool->file_bytes != 0) {
        (void)unlink(pool->path);
        if (pool->header != NULL) {
            (void)munmap(pool->header, pool->file_bytes);
        }
    }
    (void)munmap(pool, sizeof *pool);
}

bool own_pool_map_view(const struct own_pool *pool, void *at, off_t offset, size_t bytes)
{
    /* Opened afresh, so that a child that inherits this mapping does not inherit the lock. */
    int fd = open(pool->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    void *view = mmap(at, bytes, PROT_READ, MAP_SHARED | MAP_FIXED, fd, offset);
    (void)close(fd);
    return view != MAP_FAILED;
}
