#include "collector/attach/member.h"

#include "collector/attach/claim.h"
#include "collector/attach/refusal.h"
#include "collector/attach/threads.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define REVIEW_FIRST_NS (250 * NS_PER_MS)
#define REVIEW_MAX_NS (16 * NS_PER_SECOND)

enum {
    TARGETS_MAX = 4096,
    ONE_POOL_BYTES = 16 << 20,
    EACH_POOL_BYTES = 4 << 20,
};

static void end_target(struct roster *roster, struct member *member)
{
    roster->targets -= member->target != NULL;
    g_clear_pointer(&member->target, target_free);
}

void member_leave_alone(struct roster *roster, struct member *member)
{
    end_target(roster, member);
    g_clear_pointer(&member->space, space_free);
    if (member->events != NULL) {
        roster->spare_events += member->events->len;
        g_clear_pointer(&member->events, g_array_unref);
    }
    claim_release(roster->dir_fd, member->claim);
    member->claim = 0;
}

/* Newer kernels show its mappings to CAP_PERFMON alone, but not the files behind them. */
static bool may_read(pid_t pid, struct error *err)
{
    int fd = open(proc_path(proc_live_thread(pid), "root").text, O_PATH | O_CLOEXEC);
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
    if (!may_read(identity->witness, err) || !take_claim(roster, member, &plan.profilers, err)) {
        return false;
    }
    if (roster->targets == TARGETS_MAX) {
        return error_set(err, ERROR_LIMIT, "not sampling '%s': %d processes are sampled already",
                         identity->service, TARGETS_MAX);
    }
    roster->targets++;
    bool has_cpu = (plan.profilers & 1U << POOL_PROFILER_CPU) != 0;
    member->target = target_new(&roster->commons, &plan, identity, g_steal_pointer(&member->space));
    return !has_cpu || !roster->commons.is_by_thread || member->events != NULL ||
           sample_threads(roster, member, err);
}

static void put_off_review(struct member *member, int64_t now_ns)
{
    member->review_every_ns = CLAMP(2 * member->review_every_ns, REVIEW_FIRST_NS, REVIEW_MAX_NS);
    member->review_ns = now_ns + member->review_every_ns;
}

/* One that had the agent may have sampled itself, and there is no asking it now. */
static bool identify(const struct roster *roster, struct member *member, struct identity *identity)
{
    if (identity_read(identity, member->pid, roster->options->service, roster->options->labels)) {
        return true;
    }
    struct proc_stat stat;
    bool is_gone = !proc_stat(member->pid, &stat) || stat.is_zombie;
    if (!is_gone || member->space == NULL || space_has_file(member->space, CLAIM_AGENT_FILE) ||
        !identity_inherit(identity, member->pid, member->program, member->parent)) {
        return false;
    }
    space_set_witness(member->space, member->parent);
    return true;
}

bool member_judge(struct roster *roster, struct member *member, int64_t now_ns, struct error *err)
{
    const struct sampler_options *options = roster->options;
    struct identity identity;
    if (!identify(roster, member, &identity)) {
        return refusal_of_process(member->pid, ESRCH, err);
    }
    member->stat = identity.stat;
    put_off_review(member, now_ns);
    if (options->selector != NULL && !selector_matches(options->selector, &identity)) {
        member_leave_alone(roster, member);
        return true;
    }
    if (member->target == NULL ||
        strcmp(target_identity(member->target)->labels, identity.labels) != 0) {
        end_target(roster, member);
        if (!start_target(roster, member, &identity, err)) {
            member_leave_alone(roster, member);
            return false;
        }
    }
    /* Not otherwise: a program that sets its title may write over its environment. */
    if (!identity.awaits_names) {
        member->review_ns = INT64_MAX;
    }
    return true;
}

void member_review(struct roster *roster, struct member *member, int64_t now_ns)
{
    if (now_ns < member->review_ns) {
        return;
    }
    struct error err = {0};
    bool is_first = member->review_every_ns == 0;
    bool is_one = roster->options->selector == NULL;
    bool had_target = member->target != NULL;
    bool is_fine = member_judge(roster, member, now_ns, &err);
    /* Its counters are wanted, also while it is idle. */
    if (is_fine && is_one && !had_target) {
        is_fine = target_open_pool(member->target, now_ns, &err);
    }
    if (!is_fine && is_first && err.code != ERROR_NOT_FOUND && (is_one || err.code != ERROR_BUSY)) {
        log_warn("%s", err.message);
    }
}

void member_renew(struct roster *roster, struct member *member)
{
    end_target(roster, member);
    g_clear_pointer(&member->space, space_free);
    member->review_ns = 0;
    member->review_every_ns = 0;
}

bool member_has_ended(const struct member *member)
{
    struct proc_stat stat;
    return !proc_stat(member->pid, &stat) || stat.is_zombie ||
           stat.start_ticks != member->stat.start_ticks;
}
