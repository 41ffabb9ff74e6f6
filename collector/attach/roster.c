#include "collector/attach/roster.h"

#include "collector/attach/claim.h"
#include "collector/attach/refusal.h"
#include "collector/attach/threads.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define REVIEW_FIRST_NS (250 * NS_PER_MS)
#define REVIEW_MAX_NS (16 * NS_PER_SECOND)
#define IDLE_NS (60 * NS_PER_SECOND)

enum {
    EVENTS_MAX = 16384,
    TARGETS_MAX = 4096,
    ONE_POOL_BYTES = 16 << 20,
    EACH_POOL_BYTES = 4 << 20,
};

/* In a collector, the pools may take half of the descriptors, and the spool needs some. */
static size_t most_events(const struct sampler_options *options)
{
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    return MIN(limit.rlim_cur / (options->selector != NULL ? 4 : 2), EVENTS_MAX);
}

static bool open_run_dir(struct roster *roster, struct error *err)
{
    roster->dir_fd = open(roster->options->run_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return roster->dir_fd >= 0 ||
           error_from_errno(err, "cannot open the run directory '%s'", roster->options->run_dir);
}

bool roster_init(struct roster *roster, const struct sampler_options *options, struct rings *rings,
                 struct error *err)
{
    *roster = (struct roster){
        .options = options,
        .rings = rings,
        .commons = {.cache = code_cache_new(), .ring_count = rings_count(rings)},
        .members = g_hash_table_new_full(g_int_hash, g_int_equal, NULL, g_free),
        .spare_events = most_events(options),
        .spare_targets = TARGETS_MAX,
    };
    return open_run_dir(roster, err);
}

static void end_target(struct roster *roster, struct member *member)
{
    roster->spare_targets += member->target != NULL;
    g_clear_pointer(&member->target, target_free);
}

static void leave_alone(struct roster *roster, struct member *member)
{
    end_target(roster, member);
    if (member->events != NULL) {
        roster->spare_events += member->events->len;
        g_clear_pointer(&member->events, g_array_unref);
    }
    claim_release(roster->dir_fd, member->claim);
    member->claim = 0;
}

static gboolean dismiss(void *pid, void *member, void *roster)
{
    (void)pid;
    leave_alone(roster, member);
    return TRUE;
}

void roster_clear(struct roster *roster)
{
    g_hash_table_foreach_remove(roster->members, dismiss, roster);
    g_hash_table_unref(roster->members);
    code_cache_free(roster->commons.cache);
    if (roster->dir_fd >= 0) {
        (void)close(roster->dir_fd);
    }
}

struct member *roster_find(const struct roster *roster, pid_t pid)
{
    return g_hash_table_lookup(roster->members, &pid);
}

struct member *roster_add(struct roster *roster, pid_t pid, int64_t now_ns)
{
    struct proc_stat stat;
    if (pid <= 0 || !proc_stat(pid, &stat)) {
        return NULL;
    }
    struct member *member = g_new(struct member, 1);
    *member = (struct member){.pid = pid,
                              .stat = stat,
                              .active_ns = now_ns,
                              .review_ns = stat.is_kernel_thread ? INT64_MAX : 0};
    g_hash_table_insert(roster->members, &member->pid, member);
    return member;
}

void roster_remove(struct roster *roster, pid_t pid)
{
    struct member *member = roster_find(roster, pid);
    if (member != NULL) {
        leave_alone(roster, member);
        g_hash_table_remove(roster->members, &pid);
    }
}

static bool may_read(pid_t pid, struct error *err)
{
    int fd = open(proc_path(proc_live_thread(pid), "maps").text, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? close(fd) == 0 : refusal_of_process(pid, errno, err);
}

/* Leaves out of `profilers` those that the process runs itself. */
static bool take_claim(struct roster *roster, struct member *member, uint32_t *profilers,
                       struct error *err)
{
    uint32_t own = claim_of_agent(roster->dir_fd, member->pid);
    if ((own & *profilers & 1U << POOL_PROFILER_CPU) != 0) {
        return error_set(err, ERROR_BUSY,
                         "process %d already samples itself, with Tailrace's agent; attaching "
                         "would count its time twice",
                         member->pid);
    }
    *profilers &= ~own;
    if (member->claim == 0) {
        member->claim = claim_take(roster->dir_fd, member->pid);
    }
    return member->claim != 0 ||
           error_set(err, ERROR_BUSY,
                     "process %d is already sampled, by another 'tailrace attach' or by the "
                     "collector's --attach; attaching would count its time twice",
                     member->pid);
}

static bool sample_threads(struct roster *roster, struct member *member, struct error *err)
{
    unsigned left_out = 0;
    member->events = rings_new_events();
    bool is_sampled = threads_sample(roster->rings, member->pid, member->events,
                                     roster->spare_events, &left_out, err);
    roster->spare_events -= member->events->len;
    if (is_sampled && left_out > 0) {
        g_autofree char *reason = g_strdup_printf(
            "the time of its %u least busy threads has no stacks, for lack of descriptors; raise "
            "'ulimit -n', or run as root with CAP_PERFMON",
            left_out);
        log_warn("process %d: %s", member->pid, reason);
        target_degrade(member->target, reason);
    }
    return is_sampled;
}

static bool start_target(struct roster *roster, struct member *member,
                         const struct identity *identity, struct error *err)
{
    const struct sampler_options *options = roster->options;
    struct pool_plan plan = {
        .dir_fd = roster->dir_fd,
        .owner = options->pool_owner,
        .pool_bytes = options->selector != NULL ? EACH_POOL_BYTES : ONE_POOL_BYTES,
        .profilers = options->profilers,
        .interval_ns = options->interval_ns,
    };
    if (!may_read(member->pid, err) || !take_claim(roster, member, &plan.profilers, err)) {
        return false;
    }
    if (roster->spare_targets == 0) {
        return error_set(err, ERROR_LIMIT, "not sampling '%s': %d processes are sampled already",
                         identity->service, TARGETS_MAX);
    }
    roster->spare_targets--;
    bool has_cpu = (plan.profilers & 1U << POOL_PROFILER_CPU) != 0;
    member->target = target_new(&roster->commons, &plan, identity);
    return !has_cpu || !roster->commons.is_by_thread || member->events != NULL ||
           sample_threads(roster, member, err);
}

static void put_off_review(struct member *member, int64_t now_ns)
{
    member->review_every_ns = CLAMP(2 * member->review_every_ns, REVIEW_FIRST_NS, REVIEW_MAX_NS);
    member->review_ns = now_ns + member->review_every_ns;
}

bool roster_judge(struct roster *roster, struct member *member, int64_t now_ns, struct error *err)
{
    const struct sampler_options *options = roster->options;
    struct identity identity;
    if (!identity_read(&identity, member->pid, options->service, options->labels)) {
        return refusal_of_process(member->pid, ESRCH, err);
    }
    member->stat = identity.stat;
    put_off_review(member, now_ns);
    if (options->selector != NULL && !selector_matches(options->selector, &identity)) {
        leave_alone(roster, member);
        return true;
    }
    if (member->target == NULL ||
        strcmp(target_identity(member->target)->labels, identity.labels) != 0) {
        end_target(roster, member);
        if (!start_target(roster, member, &identity, err)) {
            leave_alone(roster, member);
            return false;
        }
    }
    /* Not otherwise: a program that sets its title may write over its environment. */
    if (!identity.awaits_names) {
        member->review_ns = INT64_MAX;
    }
    return true;
}

void roster_review(struct roster *roster, struct member *member, int64_t now_ns)
{
    if (now_ns < member->review_ns) {
        return;
    }
    struct error err;
    bool is_first = member->review_every_ns == 0;
    bool is_one = roster->options->selector == NULL;
    bool had_target = member->target != NULL;
    bool is_fine = roster_judge(roster, member, now_ns, &err);
    /* Its counters are wanted, also while it is idle. */
    if (is_fine && is_one && !had_target) {
        is_fine = target_open_pool(member->target, now_ns, &err);
    }
    if (!is_fine && is_first && err.code != ERROR_NOT_FOUND && (is_one || err.code != ERROR_BUSY)) {
        log_warn("%s", err.message);
    }
}

void roster_renew(struct roster *roster, struct member *member)
{
    end_target(roster, member);
    member->review_ns = 0;
    member->review_every_ns = 0;
}

bool roster_has_ended(const struct member *member)
{
    struct proc_stat stat;
    return !proc_stat(member->pid, &stat) || stat.is_zombie ||
           stat.start_ticks != member->stat.start_ticks;
}

struct sweep {
    struct roster *roster;
    int64_t now_ns;
};

static gboolean sweep_member(void *pid, void *value, void *context)
{
    const struct sweep *sweep = context;
    struct roster *roster = sweep->roster;
    struct member *member = value;
    if (member->target != NULL) {
        target_settle(member->target, sweep->now_ns);
    }
    if (roster->options->selector == NULL) {
        return FALSE;
    }
    bool is_idle = sweep->now_ns - member->active_ns > IDLE_NS;
    /* Its next sample brings it back. */
    if (is_idle && !roster->commons.is_by_thread) {
        return dismiss(pid, member, roster);
    }
    if (is_idle && member->target != NULL) {
        target_rest(member->target);
    }
    bool is_gone = kill(member->pid, 0) != 0 && errno == ESRCH;
    return (is_gone || (member->may_have_ended && roster_has_ended(member))) &&
           dismiss(pid, member, roster);
}

/* The collector makes a deleted run directory again. Our pools and claims were in the old one. */
static void follow_run_dir(struct roster *roster)
{
    struct stat status;
    if (fstat(roster->dir_fd, &status) != 0 || status.st_nlink > 0) {
        return;
    }
    int old_fd = roster->dir_fd;
    struct error ignored;
    if (!open_run_dir(roster, &ignored)) {
        roster->dir_fd = old_fd;
        return;
    }
    GHashTableIter each;
    void *member = NULL;
    g_hash_table_iter_init(&each, roster->members);
    while (g_hash_table_iter_next(&each, NULL, &member)) {
        leave_alone(roster, member);
        roster_renew(roster, member);
    }
    (void)close(old_fd);
}

void roster_sweep(struct roster *roster, int64_t now_ns)
{
    g_hash_table_foreach_remove(roster->members, sweep_member, &(struct sweep){roster, now_ns});
    follow_run_dir(roster);
}

static void notice_exec(struct roster *roster, struct member *member)
{
    struct proc_stat stat;
    if (proc_stat(member->pid, &stat) && !stat.has_lost_leader &&
        (stat.stack_address != member->stat.stack_address ||
         (member->target == NULL && strcmp(stat.name, member->stat.name) != 0))) {
        roster_renew(roster, member);
    }
}

static void catch_up(void *pid, void *value, void *roster)
{
    (void)pid;
    struct member *member = value;
    member->may_have_ended = true;
    notice_exec(roster, member);
    if (member->target != NULL) {
        target_read_mappings(member->target);
    }
}

void roster_catch_up(struct roster *roster)
{
    g_hash_table_foreach(roster->members, catch_up, roster);
}

void roster_search(struct roster *roster, int64_t now_ns)
{
    g_autoptr(GArray) pids = proc_list("/proc");
    for (guint i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        struct stat status;
        if (stat(proc_path(pid, ".").text, &status) != 0 ||
            (status.st_uid != geteuid() && geteuid() != 0)) {
            continue;
        }
        struct member *member = roster_find(roster, pid);
        if (member == NULL) {
            member = roster_add(roster, pid, now_ns);
        }
        if (member != NULL && !member->stat.is_kernel_thread) {
            if (member->events == NULL) {
                notice_exec(roster, member);
            }
            roster_review(roster, member, now_ns);
        }
    }
}
