#include "collector/writer/pool_writer.h"

#include "collector/proc/proc.h"
#include "collector/writer/pool_draft.h"
#include "common/base/clock.h"
#include "proto/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Those that can run on another process's behalf. */
enum {
    OUTSIDE_PROFILERS = 1U << POOL_PROFILER_CPU | 1U << POOL_PROFILER_PROCESS,
    DOTNET_PROFILERS = OUTSIDE_PROFILERS | 1U << POOL_PROFILER_WALL |
                       1U << POOL_PROFILER_CONTENTION | 1U << POOL_PROFILER_ALLOC |
                       1U << POOL_PROFILER_EXCEPTION,
};

/* Offsets come from these members and never from the file, which the collector's user may change.
 */
struct pool_writer {
    int dir_fd;
    char *base;
    uint64_t block_count;
    struct pool_header *header;
    struct pool_profile *profile;

    uint64_t page_count;
    uint64_t leases;
    uint64_t search_from;
    uint64_t free_epoch;
    struct pool_page *page; /* May be NULL. */
    size_t used;
    pid_t tid; /* Of the page's last thread record. */
    char thread[POOL_THREAD_NAME_BYTES_MAX];

    uint64_t module_bytes;
    bool is_dotnet;
    uint32_t method_bytes;
    uint32_t profilers;
    int64_t interval_ns;
    uint64_t samples;
    uint64_t weighed; /* Those at this interval, and their sum. */
    uint64_t weight_ns;
};

static uint64_t file_bytes(const struct pool_writer *writer)
{
    return pool_methods_at(writer->block_count) + (writer->is_dotnet ? POOL_METHODS_BYTES : 0);
}

/* A plain store to a full file system would raise SIGBUS. */
static bool reserve(const struct pool_writer *writer, uint64_t offset, uint64_t bytes)
{
    uint64_t skew = offset % (uint64_t)getpagesize();
    return madvise(writer->base + offset - skew, bytes + skew, MADV_POPULATE_WRITE) == 0;
}

static void wake_collector(const struct pool_writer *writer)
{
    (void)futimens(writer->dir_fd, NULL);
}

/* The mapping keeps the lock. */
static bool map_file(struct pool_writer *writer, int fd, uid_t owner)
{
    struct flock lock = {.l_type = F_WRLCK};
    if (fcntl(fd, F_OFD_SETLK, &lock) != 0 || fchmod(fd, 0600) != 0 ||
        (owner != (uid_t)-1 && fchown(fd, owner, (gid_t)-1) != 0) ||
        ftruncate(fd, (off_t)file_bytes(writer)) != 0) {
        return false;
    }
    void *base = mmap(NULL, file_bytes(writer), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) {
        return false;
    }
    writer->base = base;
    writer->header = base;
    writer->profile = (struct pool_profile *)(writer->base + POOL_PROFILE_AT);
    return madvise(base, file_bytes(writer), MADV_DONTFORK) == 0 &&
           reserve(writer, 0,
                   POOL_DOTNET_AT + (writer->is_dotnet ? sizeof(struct pool_dotnet) : 0));
}

static void fill_identity(struct pool_writer *writer, const struct identity *identity, uint64_t id,
                          int64_t start_ns)
{
    struct pool_identity *out = &writer->header->identity;
    *out = (struct pool_identity){
        .version = POOL_VERSION,
        .clock = POOL_CLOCK_MONOTONIC,
        .id = id,
        .block_count = writer->block_count,
        .pid = identity->pid,
        .pid_namespace = proc_namespace(getpid(), "pid"),
        .anchor_ticks = (uint64_t)start_ns,
        .anchor_wall_ns = clock_wall_ns() - (clock_steady_ns() - start_ns),
    };
    g_autoptr(GString) boot_id = proc_read("/proc/sys/kernel/random/boot_id");
    g_strlcpy(out->boot_id, boot_id == NULL ? "" : boot_id->str, sizeof out->boot_id);
    g_strlcpy(out->service, identity->service, sizeof out->service);
    g_strlcpy(out->labels, identity->labels, sizeof out->labels);
}

static void report(struct pool_writer *writer, enum pool_profiler profiler,
                   enum pool_profiler_state state, const char *reason)
{
    struct pool_profiler_report *out = &writer->profile->reports[profiler];
    g_strlcpy(out->reason, reason, sizeof out->reason);
    atomic_store(&out->state, state);
}

/* NULL if it can run. */
static const char *obstacle_to(const struct pool_writer *writer, enum pool_profiler profiler)
{
    uint32_t able = writer->is_dotnet ? DOTNET_PROFILERS : OUTSIDE_PROFILERS;
    if ((able & 1U << profiler) != 0) {
        return NULL;
    }
    if (writer->is_dotnet) {
        return ".NET has no events for it";
    }
    return profiler == POOL_PROFILER_WALL
               ? POOL_WALL_REASON
               : "it cannot be done from outside; start the program with 'tailrace run'";
}

void pool_writer_report(struct pool_writer *writer, uint32_t profilers, int64_t interval_ns)
{
    if (interval_ns != writer->interval_ns) {
        writer->interval_ns = interval_ns;
        writer->weighed = 0;
        writer->weight_ns = 0;
        atomic_store(&writer->profile->reports[POOL_PROFILER_CPU].interval_ns,
                     (uint64_t)interval_ns);
    }
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if (((profilers ^ writer->profilers) >> profiler & 1) == 0) {
            continue;
        }
        if ((profilers >> profiler & 1) == 0) {
            report(writer, profiler, POOL_PROFILER_OFF, "");
        } else if (obstacle_to(writer, profiler) == NULL) {
            report(writer, profiler, POOL_PROFILER_ON, "");
        } else {
            report(writer, profiler, POOL_PROFILER_UNSUPPORTED, obstacle_to(writer, profiler));
        }
    }
    writer->profilers = profilers;
}

uint64_t pool_writer_wish(const struct pool_writer *writer, int64_t now_wall_ns)
{
    /* The wish first, since the collector writes it last. */
    uint64_t wish = atomic_load(&writer->profile->wish);
    int64_t until_ns = atomic_load(&writer->profile->wish_until_wall_ns);
    if ((wish & POOL_WISH_GIVEN) == 0) {
        return 0;
    }
    return until_ns != 0 && now_wall_ns >= until_ns ? pool_wish(0, 0) : wish;
}

static void fill_profile(struct pool_writer *writer, const struct pool_plan *plan, pid_t pid)
{
    writer->profile->is_attached = 1;
    writer->profile->own_profilers = plan->profilers;
    writer->profile->is_dotnet = plan->is_dotnet;
    if (plan->is_dotnet) {
        pool_writer_dotnet(writer)->life = plan->life;
    }
    writer->profile->mount_namespace = proc_namespace(proc_live_thread(pid), "mnt");
    pool_writer_report(writer, plan->profilers, plan->interval_ns);
    writer->header->has_profile = 1;
}

static void free_writer(struct pool_writer *writer)
{
    if (writer->base != NULL) {
        (void)munmap(writer->base, file_bytes(writer));
    }
    g_free(writer);
}

struct pool_writer *pool_writer_open(const struct pool_plan *plan, const struct identity *identity,
                                     int64_t start_ns, struct error *err)
{
    uint64_t id = (uint64_t)g_random_int() << 32 | g_random_int();
    g_autofree char *name = g_strdup_printf("%016" PRIx64 RUN_DIR_POOL_SUFFIX, id);
    struct pool_writer *writer = g_new0(struct pool_writer, 1);
    writer->dir_fd = plan->dir_fd;
    writer->block_count = plan->pool_bytes / POOL_BLOCK_BYTES;
    writer->module_bytes = sizeof(uint64_t); /* The first module is number 1. */
    writer->is_dotnet = plan->is_dotnet;
    writer->method_bytes = 1;
    int fd = openat(plan->dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && map_file(writer, fd, plan->owner)) {
        (void)close(fd);
        fill_identity(writer, identity, id, start_ns);
        fill_profile(writer, plan, identity->witness);
        atomic_store(&writer->header->magic, POOL_MAGIC);
        if (plan->is_dotnet) {
            /* Its tracer waits for the wish. */
            wake_collector(writer);
        }
        return writer;
    }
    /* That is how reserving fails. */
    errno = errno == EFAULT ? ENOSPC : errno;
    error_from_errno(err, "cannot create a pool in the run directory");
    if (fd >= 0) {
        (void)unlinkat(plan->dir_fd, name, 0);
        (void)close(fd);
    }
    free_writer(writer);
    return NULL;
}

static void publish(const struct pool_writer *writer, uint64_t flags)
{
    /* Pairs with the acquire load in pages_peek(). */
    atomic_store_explicit(&writer->page->state, writer->leases << 32 | flags | writer->used,
                          memory_order_release);
}

static void close_page(struct pool_writer *writer)
{
    if (writer->page != NULL) {
        publish(writer, POOL_PAGE_CLOSED);
        writer->page = NULL;
    }
}

void pool_writer_close(struct pool_writer *writer)
{
    if (writer != NULL) {
        close_page(writer);
        atomic_store(&writer->header->exit_ticks, (uint64_t)clock_steady_ns());
        free_writer(writer);
    }
}

uint32_t pool_writer_add_module(struct pool_writer *writer, const struct module *module)
{
    size_t path_bytes = strlen(module->path);
    size_t bytes = pool_align(sizeof(struct pool_module) + path_bytes);
    uint64_t offset = writer->module_bytes;
    uint64_t at = pool_modules_at(writer->block_count) + offset;
    if (offset + bytes > POOL_MODULES_BYTES || !reserve(writer, at, bytes)) {
        return 0;
    }
    struct pool_module *entry = (struct pool_module *)(writer->base + at);
    entry->path_bytes = (uint16_t)path_bytes;
    entry->flags = (module->kind == MODULE_PROGRAM ? POOL_MODULE_PROGRAM : 0) |
                   (module->kind == MODULE_VDSO ? POOL_MODULE_VDSO : 0);
    entry->address = module->address;
    entry->build_id_bytes = (uint8_t)module->build_id.size;
    memcpy(entry->build_id, module->build_id.bytes, sizeof entry->build_id);
    memcpy(entry->path, module->path, path_bytes);
    writer->module_bytes += bytes;
    atomic_store(&entry->bytes, (uint16_t)bytes);
    atomic_store(&writer->profile->module_bytes, writer->module_bytes);
    wake_collector(writer);
    return (uint32_t)(offset / sizeof(uint64_t));
}

void pool_writer_count_loss(struct pool_writer *writer, enum pool_loss cause, uint64_t events)
{
    struct pool_loss_shard *shard = &writer->header->losses[0];
    atomic_store(&shard->last_ticks, (uint64_t)clock_steady_ns());
    atomic_fetch_add(&shard->counts[cause], events);
}

void pool_writer_degrade(struct pool_writer *writer, const char *reason)
{
    report(writer, POOL_PROFILER_CPU, POOL_PROFILER_DEGRADED, reason);
}

/* A page at a time, since a host has many processes that seldom run. */
static bool add_page(struct pool_writer *writer)
{
    uint64_t page = writer->page_count;
    enum pool_loss cause = POOL_LOSS_RUN_DIR_FULL;
    if (page == writer->block_count * POOL_PAGES_PER_BLOCK) {
        cause = writer->header->spool_full != 0 ? POOL_LOSS_SPOOL_FULL : POOL_LOSS_POOL_FULL;
    } else if (reserve(writer, POOL_LEASES_AT + page * sizeof(uint64_t), sizeof(uint64_t)) &&
               reserve(writer, pool_blocks_at(writer->block_count) + page * POOL_PAGE_BYTES,
                       POOL_PAGE_BYTES)) {
        atomic_store(&writer->header->page_count, ++writer->page_count);
        return true;
    }
    pool_writer_count_loss(writer, cause, 1);
    return false;
}

static bool lease_page(struct pool_writer *writer)
{
    _Atomic uint64_t *table = (_Atomic uint64_t *)(writer->base + POOL_LEASES_AT);
    uint64_t epoch = atomic_load(&writer->header->free_epoch);
    if (epoch != writer->free_epoch) {
        writer->free_epoch = epoch;
        writer->search_from = 0;
    }
    /* Pairs with the collector's store of 0: it has finished reading the page. */
    while (writer->search_from < writer->page_count &&
           atomic_load(&table[writer->search_from]) != 0) {
        writer->search_from++;
    }
    if (writer->search_from == writer->page_count && !add_page(writer)) {
        return false;
    }
    atomic_store(&writer->header->leases, ++writer->leases);
    atomic_store(&table[writer->search_from], writer->leases);
    writer->page = (struct pool_page *)(writer->base + pool_blocks_at(writer->block_count) +
                                        writer->search_from * POOL_PAGE_BYTES);
    writer->used = sizeof *writer->page;
    writer->tid = 0;
    if (writer->leases % pool_wake_interval(writer->block_count) == 0) {
        wake_collector(writer);
    }
    return true;
}

static void append(struct pool_writer *writer, const struct pool_record *record)
{
    memcpy((char *)writer->page + writer->used, record, record->bytes);
    writer->used += pool_align(record->bytes);
}

static void name_thread(struct pool_writer *writer, pid_t tid, const char *thread)
{
    if (writer->tid != tid || strcmp(writer->thread, thread) != 0) {
        writer->tid = tid;
        g_strlcpy(writer->thread, thread, sizeof writer->thread);
        struct draft draft;
        draft_start(&draft, POOL_THREAD, (uint32_t)tid, 0);
        draft_text(&draft, POOL_FIELD_NAME, writer->thread);
        append(writer, &draft.record);
    }
}

bool pool_writer_add_record(struct pool_writer *writer, pid_t tid, const char *thread,
                            const struct pool_record *record)
{
    if (writer->page == NULL ||
        writer->used + POOL_THREAD_RECORD_BYTES_MAX + record->bytes > POOL_PAGE_BYTES) {
        close_page(writer);
        if (!lease_page(writer)) {
            return false;
        }
    }
    name_thread(writer, tid, thread);
    append(writer, record);
    publish(writer, 0);
    return true;
}

static void count_sample(struct pool_writer *writer, const struct pool_sample *sample)
{
    struct pool_profiler_report *out = &writer->profile->reports[POOL_PROFILER_CPU];
    writer->samples++;
    writer->weighed++;
    writer->weight_ns += (uint64_t)sample->weight_ns;
    atomic_store_explicit(&out->samples, writer->samples, memory_order_relaxed);
    atomic_store_explicit(&out->interval_ns, writer->weight_ns / writer->weighed,
                          memory_order_relaxed);
    if (!sample->is_whole) {
        atomic_fetch_add(&out->failed_walks, 1);
    }
}

bool pool_writer_add_sample(struct pool_writer *writer, const struct pool_sample *sample)
{
    struct draft draft;
    draft_start(&draft, POOL_SAMPLE, 0, sample->time_ns);
    draft.record.value = (uint64_t)sample->weight_ns;
    draft.record.flags = sample->is_whole ? 0 : POOL_FLAG_PARTIAL_STACK;
    draft_text(&draft, POOL_FIELD_NAME, pool_profiler_name(POOL_PROFILER_CPU));
    draft_text(&draft, POOL_FIELD_UNIT, pool_profiler_unit(POOL_PROFILER_CPU));
    if (sample->frame_count > 0) {
        draft_field(&draft, POOL_FIELD_STACK, sample->frames,
                    sample->frame_count * sizeof *sample->frames);
    }
    if (!pool_writer_add_record(writer, sample->tid, sample->thread, &draft.record)) {
        return false;
    }
    count_sample(writer, sample);
    return true;
}

const struct pool_header *pool_writer_header(const struct pool_writer *writer)
{
    return writer->header;
}

struct pool_profile *pool_writer_profile(const struct pool_writer *writer)
{
    return writer->profile;
}

struct pool_dotnet *pool_writer_dotnet(const struct pool_writer *writer)
{
    return (struct pool_dotnet *)(writer->base + POOL_DOTNET_AT);
}

uint32_t pool_writer_add_method(struct pool_writer *writer, struct text name)
{
    struct pool_method method = {(uint16_t)name.size};
    uint32_t offset = writer->method_bytes;
    uint64_t at = pool_methods_at(writer->block_count) + offset;
    size_t bytes = sizeof method + name.size;
    if (offset + bytes > POOL_METHODS_BYTES || !reserve(writer, at, bytes)) {
        return 0;
    }
    memcpy(mempcpy(writer->base + at, &method, sizeof method), name.data, name.size);
    writer->method_bytes += bytes;
    return offset;
}
