#include "clients/sdk/process.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#define RETRY_NS UINT64_C(1000000000)

static _Atomic(struct process *) the_process;
static atomic_bool is_off;
/* Outside the process's state, since mapping that can fail too. */
static _Atomic uint64_t retry_at_ns;
static _Atomic uint64_t missed_events; /* While there is no pool to count them in. */
static pthread_key_t thread_key;
static atomic_bool has_thread_key;

struct process *process_get(void)
{
    return atomic_load(&the_process);
}

bool process_is_off(void)
{
    return atomic_load_explicit(&is_off, memory_order_relaxed);
}

static struct process *map_process(void)
{
    struct process *known = process_get();
    if (known != NULL) {
        return known;
    }
    size_t bytes = sizeof(struct process) + POOL_BLOCK_BYTES;
    char *memory = own_map_sparse(bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (memory == NULL) {
        return NULL;
    }
    /* Little of it is ever touched, and a huge page would back 2 MiB for that. */
    (void)madvise(memory, bytes, MADV_NOHUGEPAGE);
    struct process *fresh = (void *)(memory + -(uintptr_t)memory % POOL_BLOCK_BYTES);
    if (madvise(&fresh->state, sizeof fresh->state, MADV_WIPEONFORK) == 0 &&
        atomic_compare_exchange_strong(&the_process, &known, fresh)) {
        return fresh;
    }
    (void)munmap(memory, bytes);
    return known;
}

static void publish_pool(struct process *process, struct own_pool *pool)
{
    struct own_pool *none = NULL;
    if (!sites_copy_to_pool(&process->sites, pool) ||
        !atomic_compare_exchange_strong(&process->state.pool, &none, pool)) {
        own_pool_discard(pool);
        return;
    }
    atomic_store(&process->state.has_gates,
                 own_pool_map_view(pool, process->sites.gates, POOL_GATES_AT, POOL_SITES));
}

static struct own_pool *current_pool(void)
{
    struct process *process = process_get();
    return process == NULL ? NULL : atomic_load(&process->state.pool);
}

static void create_pool(void)
{
    uint64_t now_ns = pool_ticks(POOL_CLOCK_MONOTONIC);
    if (now_ns < atomic_load(&retry_at_ns)) {
        return;
    }
    /* open and close are cancellation points, and recording an event must not become one. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct own_pool *pool = own_pool_borrow(settings_get());
    if (pool == NULL) {
        pool = own_pool_create(settings_get(), 0);
    }
    struct process *process = pool == NULL ? NULL : map_process();
    if (process != NULL) {
        publish_pool(process, pool);
    } else if (pool != NULL) {
        own_pool_discard(pool);
    } else if (errno == ENOENT || errno == ENOTDIR) {
        atomic_store(&is_off, true);
    }
    pthread_setcancelstate(cancel_state, NULL);
    if (current_pool() == NULL) {
        atomic_store(&retry_at_ns, now_ns + RETRY_NS);
    }
}

static void report_missed_events(struct own_pool *pool)
{
    uint64_t missed = atomic_exchange(&missed_events, 0);
    if (missed > 0) {
        own_pool_count_loss(pool, POOL_LOSS_NO_POOL, missed);
    }
}

struct own_pool *process_attach(void)
{
    if (current_pool() == NULL && !process_is_off()) {
        create_pool();
    }
    struct own_pool *pool = current_pool();
    if (pool != NULL) {
        /* By every thread, so that none can write to a pool that the collector would pass by.
         * Pairs with the collector's acquire load. */
        atomic_store(&pool->header->magic, POOL_MAGIC);
        report_missed_events(pool);
    }
    return pool;
}

void process_count_loss(enum pool_loss cause)
{
    if (process_is_off()) {
        return;
    }
    struct own_pool *pool = current_pool();
    if (pool != NULL) {
        own_pool_count_loss(pool, cause, 1);
        return;
    }
    atomic_fetch_add(&missed_events, 1);
    /* Another thread may have made the pool meanwhile, and looked at the count too soon. */
    pool = current_pool();
    if (pool != NULL) {
        report_missed_events(pool);
    }
}

tailrace_status tailrace_init(const tailrace_options *options)
{
    if (current_pool() != NULL) {
        return options == NULL ? TAILRACE_OK : TAILRACE_TOO_LATE;
    }
    int saved_errno = errno;
    tailrace_status status = settings_apply(options);
    if (status == TAILRACE_OK) {
        atomic_store(&is_off, false);
        atomic_store(&retry_at_ns, 0);
        if (process_attach() == NULL) {
            status = process_is_off() ? TAILRACE_OFF : TAILRACE_NO_POOL;
        }
        atomic_store(&sites_closed_gate, process_is_off());
    }
    errno = saved_errno;
    return status;
}

void process_watch_thread(void)
{
    if (atomic_load(&has_thread_key)) {
        (void)pthread_setspecific(thread_key, &thread_key);
    }
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    lane_release_thread();
}

/* Not needed for safety. It lets go of the parent's file, and opens all gates, so that the child's
 * first event creates its pool. */
static void on_fork_in_child(void)
{
    atomic_store(&missed_events, 0);
    struct process *process = process_get();
    if (process != NULL) {
        (void)mmap(process->sites.gates, sizeof process->sites.gates, PROT_READ,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    }
}

/* Before the program's own constructors, which may record. */
__attribute__((constructor(101))) static void on_load(void)
{
    int saved_errno = errno;
    settings_get();
    atomic_store(&has_thread_key, pthread_key_create(&thread_key, on_thread_exit) == 0);
    (void)pthread_atfork(NULL, NULL, on_fork_in_child);
    errno = saved_errno;
}

/* Other threads may go on recording after this, so nothing is unmapped. */
__attribute__((destructor(101))) static void on_unload(void)
{
    /* If the SDK is inside a plugin that is being unloaded, on_thread_exit is about to vanish. */
    if (atomic_exchange(&has_thread_key, false)) {
        (void)pthread_key_delete(thread_key);
    }
    struct own_pool *pool = current_pool();
    if (pool != NULL) {
        atomic_store(&pool->header->exit_ticks, pool_ticks(pool->clock));
    }
}
