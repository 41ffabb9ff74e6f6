#include "clients/agent/shared_pool.h"

#include "clients/agent/agent.h"
#include "clients/agent/guard.h"
#include "clients/agent/real.h"
#include "clients/agent/spans.h"
#include "clients/agent/wishes.h"
#include "proto/meeting.h"

#include <pthread.h>
#include <sys/stat.h>

/* Zeroed by fork. */
static struct {
    _Atomic(struct own_pool *) pool;
    _Atomic(const void *) borrower;
    _Atomic int64_t retry_at_ns;
    _Atomic uint64_t missed_samples;
} * process;

/* Inherited, for a forked child's pool. */
static struct {
    _Atomic uint32_t state;
    _Atomic(const char *) reason;
} reports[POOL_PROFILERS];
static uint32_t own_profilers;
static _Atomic uint64_t wanted_wish;
static _Atomic int64_t tick_ns;  /* 0 unless a thread is sampled at the kernel's tick. */
static _Atomic uint64_t changes; /* To any of these. */

bool shared_pool_start(uint32_t own)
{
    own_profilers = own;
    process = agent_process_memory(sizeof *process);
    return process != NULL;
}

struct own_pool *shared_pool_peek(void)
{
    return process == NULL ? NULL : atomic_load(&process->pool);
}

static void write_report(struct pool_profiler_report *report, enum pool_profiler profiler,
                         uint64_t wish)
{
    uint32_t state = atomic_load(&reports[profiler].state);
    if ((wish & 1U << profiler) == 0) {
        atomic_store(&report->state, POOL_PROFILER_OFF);
        return;
    }
    bool is_well = state <= POOL_PROFILER_ON;
    strncpy(report->reason, is_well ? "" : atomic_load(&reports[profiler].reason),
            sizeof report->reason - 1);
    atomic_store(&report->state, is_well ? POOL_PROFILER_ON : state);
}

static void write_reports(struct own_pool *pool)
{
    struct pool_profile *profile = shared_pool_profile(pool);
    /* Again after a change, so that no thread leaves older news over another's. */
    uint64_t written;
    do {
        written = atomic_load(&changes);
        uint64_t wish = atomic_load(&wanted_wish);
        int64_t interval_ns = pool_wish_interval_ns(wish);
        int64_t least_ns = atomic_load(&tick_ns);
        atomic_store(&profile->reports[POOL_PROFILER_CPU].interval_ns,
                     interval_ns > least_ns ? interval_ns : least_ns);
        for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
            write_report(&profile->reports[profiler], profiler, wish);
        }
    } while (written != atomic_load(&changes));
}

static void rewrite_reports(void)
{
    atomic_fetch_add(&changes, 1);
    struct own_pool *pool = shared_pool_peek();
    if (pool != NULL) {
        write_reports(pool);
    }
}

uint64_t shared_pool_wanted(void)
{
    return atomic_load(&wanted_wish);
}

void shared_pool_report_wanted(uint64_t wish)
{
    atomic_store(&wanted_wish, wish);
    rewrite_reports();
}

void shared_pool_report(enum pool_profiler profiler, enum pool_profiler_state state,
                        const char *reason)
{
    if (state > atomic_load(&reports[profiler].state)) {
        atomic_store(&reports[profiler].reason, reason);
        atomic_store(&reports[profiler].state, state);
        rewrite_reports();
    }
}

void shared_pool_report_tick(int64_t interval_ns)
{
    if (atomic_exchange(&tick_ns, interval_ns) != interval_ns) {
        rewrite_reports();
    }
}

void shared_pool_forget_cpu_trouble(void)
{
    atomic_store(&reports[POOL_PROFILER_CPU].state, POOL_PROFILER_ON);
    atomic_store(&tick_ns, 0);
}

static bool add_profile(struct own_pool *pool)
{
    struct pool_profile *profile = shared_pool_profile(pool);
    if (!own_pool_reserve(profile, sizeof *profile)) {
        return false;
    }
    struct stat mount_namespace;
    if (stat("/proc/self/ns/mnt", &mount_namespace) == 0) {
        profile->mount_namespace = mount_namespace.st_ino;
    }
    profile->own_profilers = own_profilers;
    wishes_hand_over(profile);
    write_reports(pool);
    atomic_store(&pool->header->has_profile, 1);
    return true;
}

/* Threads that race each create one, and all but one discard theirs. */
static void create_pool(void)
{
    int64_t now_ns = agent_clock_ns(CLOCK_MONOTONIC);
    if (now_ns < atomic_load(&process->retry_at_ns)) {
        return;
    }
    /* open and close are cancellation points, and a sample must not become one. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct own_pool *pool = own_pool_create(settings_get(), POOL_MODULES_BYTES);
    struct own_pool *none = NULL;
    if (pool != NULL &&
        !(add_profile(pool) && atomic_compare_exchange_strong(&process->pool, &none, pool))) {
        own_pool_discard(pool);
    } else if (pool != NULL) {
        wishes_watch(pool);
    }
    pthread_setcancelstate(cancel_state, NULL);
    if (shared_pool_peek() == NULL) {
        atomic_store(&process->retry_at_ns, now_ns + NS_PER_SECOND);
    }
}

struct own_pool *shared_pool_get(void)
{
    if (shared_pool_peek() == NULL) {
        create_pool();
    }
    struct own_pool *pool = shared_pool_peek();
    if (pool == NULL) {
        return NULL;
    }
    /* By every thread, so that none can write to a pool that the collector would pass by. */
    if (atomic_load(&pool->header->magic) != POOL_MAGIC) {
        atomic_store(&pool->header->magic, POOL_MAGIC);
    }
    if (atomic_load(&process->missed_samples) > 0) {
        own_pool_count_loss(pool, POOL_LOSS_NO_POOL, atomic_exchange(&process->missed_samples, 0));
    }
    return pool;
}

void shared_pool_count_missed(void)
{
    atomic_fetch_add(&process->missed_samples, 1);
}

/* The names that the program gave to tailrace_init() are also those of its samples. */
static void take_names(const struct pool_identity *wanted)
{
    const struct pool_identity *ours = &settings_get()->identity;
    if (strcmp(ours->service, wanted->service) == 0 && strcmp(ours->labels, wanted->labels) == 0) {
        return;
    }
    settings_apply(&(tailrace_options){
        .size = sizeof(tailrace_options), .service = wanted->service, .labels = wanted->labels});
    struct own_pool *pool = shared_pool_peek();
    if (pool != NULL) {
        memcpy(pool->header->identity.service, ours->service, sizeof ours->service);
        memcpy(pool->header->identity.labels, ours->labels, sizeof ours->labels);
        atomic_fetch_add(&shared_pool_profile(pool)->renamings, 1);
    }
}

static bool lend_pool(const char *run_dir, const struct pool_identity *wanted,
                      struct meeting_loan *loan)
{
    const void *first = NULL;
    if (!atomic_compare_exchange_strong(&process->borrower, &first, wanted) && first != wanted) {
        return false;
    }
    take_names(wanted);
    struct own_pool *pool = shared_pool_get();
    if (pool == NULL || wanted->version != POOL_VERSION ||
        wanted->block_count != pool->block_count || strcmp(run_dir, settings_get()->run_dir) != 0) {
        return false;
    }
    *loan = (struct meeting_loan){.header = pool->header, .id = pool->id, .clock = pool->clock};
    return true;
}

static bool borrow_pool(const char *run_dir, const struct pool_identity *wanted,
                        struct meeting_loan *loan)
{
    agent_start();
    struct guard guard;
    if (process == NULL || !guard_enter(&guard)) {
        return false;
    }
    bool is_lent = lend_pool(run_dir, wanted, loan);
    guard_leave(&guard);
    return is_lent;
}

EXPORT const struct meeting tailrace_agent_meeting = {sizeof(struct meeting), borrow_pool,
                                                      spans_show_slot};
