/* Samples come in one of two ways. Events on a process's threads disturb nobody else and need no
 * privilege, but take a descriptor for each thread and CPU, and miss threads that are briefer than
 * the interval. Events on the CPUs see every process and thread from its start, but interrupt them
 * all, and need CAP_PERFMON. */
#include "collector/attach/sampler.h"

#include "collector/attach/roster.h"
#include "collector/attach/wishes.h"
#include "common/base/clock.h"
#include "common/base/units.h"

/* A round catches a new process alive, and is the most that an ending one's clock can be behind. */
#define ROUND_NS (20 * NS_PER_MS)
#define WISH_NS (100 * NS_PER_MS)
#define SEARCH_NS (250 * NS_PER_MS)
#define SWEEP_NS NS_PER_SECOND
#define CACHE_SWEEP_NS (60 * NS_PER_SECOND)

enum {
    /* Past this, one process too is sampled by CPU where that is permitted. */
    FEW_EVENTS = 1024
};

struct sampler {
    struct sampler_options options;
    struct rings *rings;
    struct roster roster;
    GArray *cpu_events;
    struct target *anyone; /* Takes the losses whose owner is not known. */
    GHashTable *execs;     /* For each pid, how many execs this round has yet to come to. */
    GArray *busy_pids;     /* With samples pending. */
    bool has_lost;
    int64_t wish_ns;
    int64_t search_ns;
    int64_t sweep_ns;
    int64_t cache_sweep_ns;
};

bool sampler_check_interval(int64_t interval_ns, struct error *err)
{
    return (interval_ns >= POOL_INTERVAL_MIN_NS && interval_ns <= POOL_INTERVAL_MAX_NS) ||
           error_set(err, ERROR_INVALID, "--sample-every must be from %s to %s",
                     units_format_duration(POOL_INTERVAL_MIN_NS).text,
                     units_format_duration(POOL_INTERVAL_MAX_NS).text);
}

static bool check_process(pid_t pid, struct error *err)
{
    struct proc_stat stat;
    if (!proc_stat(pid, &stat)) {
        return error_set(err, ERROR_NOT_FOUND, "there is no process %d", pid);
    }
    pid_t leader = (pid_t)proc_status(pid, "Tgid");
    if (leader != pid && leader != 0) {
        return error_set(err, ERROR_NOT_FOUND,
                         "%d is a thread of process %d; attach to that, and filter by tid=%d", pid,
                         leader, pid);
    }
    if (stat.is_kernel_thread) {
        return error_set(err, ERROR_NOT_FOUND,
                         "%d is the kernel's thread '%s', which runs no program", pid, stat.name);
    }
    return !stat.is_zombie ||
           error_set(err, ERROR_NOT_FOUND,
                     "process %d has ended; it is a zombie until its parent waits for it", pid);
}

static bool prefers_cpus(const struct sampler *sampler)
{
    if (sampler->options.selector != NULL) {
        return true;
    }
    uint64_t threads = proc_status(sampler->options.pid, "Threads");
    return (sampler->options.profilers & 1U << POOL_PROFILER_CPU) != 0 &&
           threads * rings_count(sampler->rings) > MIN(FEW_EVENTS, sampler->roster.spare_events);
}

/* Having no pid, service or labels, its losses count against every process of the host. */
static struct target *new_anyone(struct roster *roster)
{
    struct pool_plan plan = {
        .dir_fd = roster->dir_fd, .owner = roster->options->pool_owner, .pool_bytes = 1 << 20};
    return target_new(&roster->commons, &plan, &(struct identity){0}, NULL);
}

static bool start_one(struct sampler *sampler, struct error *err)
{
    int64_t now_ns = clock_steady_ns();
    struct member *member = roster_add(&sampler->roster, sampler->options.pid, now_ns);
    if (member == NULL) {
        return error_set(err, ERROR_NOT_FOUND, "process %d has ended", sampler->options.pid);
    }
    /* It may be in the midst of an exec, for a moment. */
    while (!member_judge(&sampler->roster, member, now_ns, err)) {
        if (err->code != ERROR_NOT_FOUND || member_has_ended(member) ||
            clock_steady_ns() - now_ns > NS_PER_SECOND) {
            return false;
        }
        g_usleep(NS_PER_MS / NS_PER_US);
    }
    return target_open_pool(member->target, now_ns, err);
}

static void free_sampler(struct sampler *sampler)
{
    g_array_unref(sampler->cpu_events);
    g_array_unref(sampler->busy_pids);
    g_hash_table_unref(sampler->execs);
    rings_close(sampler->rings);
    g_free(sampler);
}

struct sampler *sampler_start(const struct sampler_options *options, struct error *err)
{
    if (options->selector == NULL && !check_process(options->pid, err)) {
        return NULL;
    }
    struct rings *rings = rings_open(err);
    if (rings == NULL) {
        return NULL;
    }
    struct sampler *sampler = g_new(struct sampler, 1);
    *sampler = (struct sampler){
        .options = *options,
        .rings = rings,
        .cpu_events = rings_new_events(),
        .execs = g_hash_table_new(NULL, NULL),
        .busy_pids = g_array_new(FALSE, FALSE, sizeof(pid_t)),
        .sweep_ns = clock_steady_ns() + SWEEP_NS,
    };
    if (roster_init(&sampler->roster, &sampler->options, rings, err)) {
        sampler->roster.commons.is_by_thread =
            !prefers_cpus(sampler) ||
            !rings_sample(rings, PERF_EVERY_PROCESS, options->interval_ns, sampler->cpu_events);
        if (options->selector != NULL || start_one(sampler, err)) {
            return sampler;
        }
    }
    roster_clear(&sampler->roster);
    free_sampler(sampler);
    return NULL;
}

static int count_execs(struct sampler *sampler, pid_t pid, int more)
{
    int count = GPOINTER_TO_INT(g_hash_table_lookup(sampler->execs, GINT_TO_POINTER(pid))) + more;
    if (more != 0) {
        g_hash_table_insert(sampler->execs, GINT_TO_POINTER(pid), GINT_TO_POINTER(count));
    }
    return count;
}

static struct member *member_for_sample(struct sampler *sampler, const struct perf_record *record)
{
    struct roster *roster = &sampler->roster;
    struct member *member = roster_find(roster, record->pid);
    if (!record->is_of_program) {
        return member;
    }
    /* /proc shows the program that it is now, which says nothing of a sample before an exec. */
    if (count_execs(sampler, record->pid, 0) > 0) {
        if (member != NULL) {
            member_review_as_heir(roster, member, record->time_ns);
        }
        return member;
    }
    if (member == NULL && sampler->options.selector != NULL && sampler_is_by_cpu(sampler)) {
        member = roster_add(roster, record->pid, record->time_ns);
    }
    if (member != NULL) {
        member->active_ns = record->time_ns;
        member_review(roster, member, record->time_ns);
    }
    return member;
}

static void take_sample(struct sampler *sampler, const struct perf_record *record, unsigned ring)
{
    struct member *member = member_for_sample(sampler, record);
    if (member != NULL && member->target != NULL) {
        if (!target_has_pending(member->target)) {
            g_array_append_val(sampler->busy_pids, member->pid);
        }
        target_take(member->target, record, ring);
    }
}

/* The kernel does not say whose records they were. */
static void take_loss(struct sampler *sampler, const struct perf_record *record, unsigned ring)
{
    const struct member *member = sampler->options.selector == NULL
                                      ? roster_find(&sampler->roster, sampler->options.pid)
                                      : NULL;
    if (member != NULL && member->target != NULL) {
        target_take(member->target, record, ring);
    } else {
        if (sampler->anyone == NULL) {
            sampler->anyone = new_anyone(&sampler->roster);
        }
        target_take(sampler->anyone, record, ring);
    }
    sampler->has_lost = true;
}

static void take_records(struct sampler *sampler)
{
    /* First, so that time whose samples are yet to be taken does not look unseen. */
    if (sampler->options.selector == NULL || !sampler_is_by_cpu(sampler)) {
        roster_read_clocks(&sampler->roster);
    }
    const GArray *entries = rings_take(sampler->rings);
    struct perf_record record;
    g_hash_table_remove_all(sampler->execs);
    for (guint i = 0; i < entries->len; i++) {
        const struct ring_entry *entry = &g_array_index(entries, struct ring_entry, i);
        if (entry->header->type == PERF_RECORD_COMM) {
            perf_record_read(&record, entry->header);
            count_execs(sampler, record.pid, record.news == PERF_NEWS_EXEC);
        }
    }
    for (guint i = 0; i < entries->len; i++) {
        const struct ring_entry *entry = &g_array_index(entries, struct ring_entry, i);
        perf_record_read(&record, entry->header);
        if (record.news == PERF_NEWS_SAMPLE) {
            take_sample(sampler, &record, entry->ring);
        } else if (record.news == PERF_NEWS_LOSS) {
            take_loss(sampler, &record, entry->ring);
        } else {
            count_execs(sampler, record.pid, record.news == PERF_NEWS_EXEC ? -1 : 0);
            roster_take_news(&sampler->roster, &record);
        }
    }
    rings_release(sampler->rings);
    for (guint i = 0; i < sampler->busy_pids->len; i++) {
        struct member *member =
            roster_find(&sampler->roster, g_array_index(sampler->busy_pids, pid_t, i));
        if (member != NULL && member->target != NULL &&
            !wishes_yield(&sampler->roster, member, clock_steady_ns())) {
            target_flush(member->target);
        }
    }
    g_array_set_size(sampler->busy_pids, 0);
}

static void keep_house(struct sampler *sampler, int64_t now_ns)
{
    struct roster *roster = &sampler->roster;
    if (sampler->options.selector != NULL && !sampler_is_by_cpu(sampler) &&
        now_ns >= sampler->search_ns) {
        roster_search(roster, now_ns);
        sampler->search_ns = now_ns + SEARCH_NS;
    }
    if (now_ns >= sampler->wish_ns) {
        wishes_follow(roster, sampler->cpu_events);
        sampler->wish_ns = now_ns + WISH_NS;
    }
    if (now_ns >= sampler->sweep_ns) {
        if (sampler->has_lost) {
            roster_catch_up(roster);
            sampler->has_lost = false;
        }
        if (sampler->anyone != NULL && target_has_told_losses(sampler->anyone, now_ns)) {
            g_clear_pointer(&sampler->anyone, target_free);
        }
        roster_sweep(roster, now_ns);
        sampler->sweep_ns = now_ns + SWEEP_NS;
    }
    if (now_ns >= sampler->cache_sweep_ns) {
        code_cache_sweep(roster->commons.cache);
        sampler->cache_sweep_ns = now_ns + CACHE_SWEEP_NS;
    }
}

bool sampler_work(struct sampler *sampler, int64_t wait_ns)
{
    rings_wait(sampler->rings, CLAMP(wait_ns, 0, ROUND_NS));
    take_records(sampler);
    int64_t now_ns = clock_steady_ns();
    keep_house(sampler, now_ns);
    if (sampler->options.selector != NULL) {
        return true;
    }
    struct member *member = roster_find(&sampler->roster, sampler->options.pid);
    /* One that has just had a sample is alive, unless the kernel has said otherwise. */
    bool is_in_doubt = member->may_have_ended || now_ns - member->active_ns > ROUND_NS;
    if (is_in_doubt && member_has_ended(member)) {
        return false;
    }
    member_review(&sampler->roster, member, now_ns);
    return true;
}

bool sampler_is_by_cpu(const struct sampler *sampler)
{
    return !sampler->roster.commons.is_by_thread;
}

const struct identity *sampler_identity(const struct sampler *sampler)
{
    const struct member *member = roster_find(&sampler->roster, sampler->options.pid);
    return member == NULL || member->target == NULL ? NULL : target_identity(member->target);
}

struct target_totals sampler_stop(struct sampler *sampler)
{
    /* The second time, for the report of a loss that the first has prompted. */
    take_records(sampler);
    take_records(sampler);
    target_free(sampler->anyone);
    roster_sweep(&sampler->roster, clock_steady_ns());
    roster_clear(&sampler->roster);
    struct target_totals totals = sampler->roster.commons.totals;
    free_sampler(sampler);
    return totals;
}
