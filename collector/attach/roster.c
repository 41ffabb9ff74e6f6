#include "collector/attach/roster.h"

#include "common/base/clock.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#define IDLE_NS (60 * NS_PER_SECOND)

enum {
    EVENTS_MAX = 16384,
};

/* In a collector, the pools may take half of the descriptors, and the spool needs some. */
static size_t most_events(const struct sampler_options *options)
{
    return MIN(file_descriptors_max() / (options->selector != NULL ? 4 : 2), EVENTS_MAX);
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
        .cpu_interval_ns = options->interval_ns,
    };
    return open_run_dir(roster, err);
}

static gboolean dismiss(void *pid, void *member, void *roster)
{
    (void)pid;
    member_leave_alone(roster, member);
    return TRUE;
}

void roster_clear(struct roster *roster)
{
    g_hash_table_foreach_remove(roster->members, dismiss, roster);
    g_hash_table_unref(roster->members);
    code_cache_free(roster->commons.cache);
    file_close(&roster->dir_fd);
}

struct member *roster_find(const struct roster *roster, pid_t pid)
{
    return g_hash_table_lookup(roster->members, &pid);
}

static struct member *enrol(struct roster *roster, pid_t pid, int64_t now_ns)
{
    struct member *member = g_new(struct member, 1);
    *member = (struct member){.pid = pid, .active_ns = now_ns};
    g_hash_table_insert(roster->members, &member->pid, member);
    return member;
}

struct member *roster_add(struct roster *roster, pid_t pid, int64_t now_ns)
{
    struct proc_stat stat;
    if (pid <= 0 || !proc_stat(pid, &stat)) {
        return NULL;
    }
    struct member *member = enrol(roster, pid, now_ns);
    member->stat = stat;
    return member;
}

static void remove_member(struct roster *roster, struct member *member)
{
    pid_t pid = member->pid;
    member_leave_alone(roster, member);
    g_hash_table_remove(roster->members, &pid);
}

static bool sees_every_process(const struct roster *roster)
{
    return roster->options->selector != NULL && !roster->commons.is_by_thread;
}

/* The new process may have the pid of one that we knew. */
static void take_fork(struct roster *roster, const struct perf_record *record)
{
    struct member *member = roster_find(roster, record->pid);
    if (member != NULL && roster->options->selector != NULL &&
        (sees_every_process(roster) || member_has_ended(member))) {
        remove_member(roster, member);
    }
    if (sees_every_process(roster) && record->pid > 0) {
        member = enrol(roster, record->pid, record->time_ns);
        member_inherit(member, record->parent_pid, roster_find(roster, record->parent_pid));
    }
}

static void take_exec(struct roster *roster, struct member *member, const char *program)
{
    member_renew(roster, member);
    roster->commons.totals.execs++;
    member->has_lost_leader = false;
    member->space = space_new(member->pid, roster->commons.cache);
    g_strlcpy(member->program, program, sizeof member->program);
}

void roster_take_news(struct roster *roster, const struct perf_record *record)
{
    bool is_of_leader = record->pid == record->tid;
    if (record->news == PERF_NEWS_START && is_of_leader) {
        take_fork(roster, record);
        return;
    }
    struct member *member = roster_find(roster, record->pid);
    if (member == NULL) {
        return;
    }
    bool is_end = record->news == PERF_NEWS_END && is_of_leader;
    member->may_have_ended |= is_end;
    member->has_lost_leader |= is_end;
    if (record->news == PERF_NEWS_EXEC) {
        take_exec(roster, member, record->name);
    } else if (member->target != NULL) {
        target_take(member->target, record, 0);
    } else if (record->news == PERF_NEWS_MAPPING && member->space != NULL) {
        space_add(member->space, &record->mapping);
    } else if (is_end && sees_every_process(roster)) {
        remove_member(roster, member);
    }
}

static void read_clock(void *pid, void *value, void *context)
{
    (void)pid;
    (void)context;
    const struct member *member = value;
    if (member->target != NULL) {
        target_read_clock(member->target);
    }
}

void roster_read_clocks(struct roster *roster)
{
    g_hash_table_foreach(roster->members, read_clock, NULL);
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
    /* An exec of a set-uid program takes the events away, with the record of a thread's end. */
    struct proc_stat stat;
    if (member->has_lost_leader && member->events != NULL && proc_stat(member->pid, &stat) &&
        !stat.has_lost_leader) {
        member_leave_alone(roster, member);
        member_renew(roster, member);
    }
    member->has_lost_leader = false;
    if (roster->options->selector == NULL) {
        return FALSE;
    }
    bool has_counters = member->target != NULL &&
                        (target_profilers(member->target) & 1U << POOL_PROFILER_PROCESS) != 0;
    bool is_idle = sweep->now_ns - member->active_ns > IDLE_NS && !has_counters;
    /* Its next sample brings it back. */
    if (is_idle && !roster->commons.is_by_thread) {
        return dismiss(pid, member, roster);
    }
    if (is_idle && member->target != NULL) {
        target_rest(member->target);
    }
    bool is_gone = kill(member->pid, 0) != 0 && errno == ESRCH;
    return (is_gone || (member->may_have_ended && member_has_ended(member))) &&
           dismiss(pid, member, roster);
}

/* The collector makes a deleted run directory again. Our pools and claims were in the old one. */
static void follow_run_dir(struct roster *roster)
{
    if (!file_is_deleted(roster->dir_fd)) {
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
        member_leave_alone(roster, member);
        member_renew(roster, member);
    }
    /* Pools that are yet to be made have borrowed the old number. */
    (void)dup3(roster->dir_fd, old_fd, O_CLOEXEC);
    (void)close(roster->dir_fd);
    roster->dir_fd = old_fd;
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
        member_renew(roster, member);
    }
}

static void catch_up(void *pid, void *value, void *roster)
{
    (void)pid;
    struct member *member = value;
    member->may_have_ended = true;
    g_clear_pointer(&member->space, space_free);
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
            member_review(roster, member, now_ns);
        }
    }
}
