#include "collector/attach/member.h"

#include "collector/attach/refusal.h"
#include "collector/attach/threads.h"
#include "collector/dotnet/diagnostics.h"
#include "common/base/clock.h"
#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define REVIEW_FIRST_NS (250 * NS_PER_MS)
#define REVIEW_MAX_NS (16 * NS_PER_SECOND)
#define AGENT_LOOK_NS (100 * NS_PER_MS)

enum {
    TARGETS_MAX = 4096,
    ONE_POOL_BYTES = 16 << 20,
    EACH_POOL_BYTES = 4 << 20,
};

static void end_target(struct roster *roster, struct member *member)
{
    roster->targets -= member->target != NULL;
    g_clear_pointer(&member->target, target_free);
    member->wish = 0;
    member->agent_look_ns = 0;
    member->agent_look_every_ns = 0;
    member->runtime_look_ns = 0;
    member->runtime_look_every_ns = 0;
}

static void close_events(struct roster *roster, struct member *member)
{
    if (member->events != NULL) {
        roster->spare_events += member->events->len;
        g_clear_pointer(&member->events, g_array_unref);
    }
}

void member_leave_alone(struct roster *roster, struct member *member)
{
    end_target(roster, member);
    g_clear_pointer(&member->space, space_free);
    g_clear_pointer(&member->heritage, g_free);
    close_events(roster, member);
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
    uint32_t own = claim_of_agent(roster->dir_fd, member->pid, &member->agent);
    member->is_left_to_agent = (own & *profilers & 1U << POOL_PROFILER_CPU) != 0;
    if (member->is_left_to_agent) {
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
    bool is_sampled = threads_sample(roster->rings, member->pid, member->interval_ns,
                                     member->events, roster->spare_events, &left_out, err);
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
    /* A parent that was sampled could be read, and may have ended too. */
    if ((member->heritage == NULL && !may_read(identity->witness, err)) ||
        !take_claim(roster, member, &plan.profilers, err)) {
        return false;
    }
    if (roster->targets == TARGETS_MAX) {
        return error_set(err, ERROR_LIMIT, "not sampling '%s': %d processes are sampled already",
                         identity->service, TARGETS_MAX);
    }
    roster->targets++;
    bool has_cpu = (plan.profilers & 1U << POOL_PROFILER_CPU) != 0;
    member->target = target_new(&roster->commons, &plan, identity, g_steal_pointer(&member->space));
    if (member->events == NULL) {
        member->interval_ns =
            roster->commons.is_by_thread ? plan.interval_ns : roster->cpu_interval_ns;
    }
    target_retune(member->target, plan.profilers, member->interval_ns);
    return !has_cpu || !roster->commons.is_by_thread || member->events != NULL ||
           sample_threads(roster, member, err);
}

static void put_off_review(struct member *member, int64_t now_ns)
{
    member->review_every_ns = CLAMP(2 * member->review_every_ns, REVIEW_FIRST_NS, REVIEW_MAX_NS);
    member->review_ns = now_ns + member->review_every_ns;
}

void member_retune(struct roster *roster, struct member *member, uint32_t profilers,
                   int64_t interval_ns)
{
    bool needs_events = roster->commons.is_by_thread && (profilers & 1U << POOL_PROFILER_CPU) != 0;
    if (!needs_events || interval_ns != member->interval_ns) {
        close_events(roster, member);
    }
    member->interval_ns = interval_ns;
    target_retune(member->target, profilers, interval_ns);
    if (!needs_events || member->events != NULL) {
        return;
    }
    struct error err;
    if (sample_threads(roster, member, &err)) {
        /* No event told of those that were made in between. */
        target_read_mappings(member->target);
        return;
    }
    if (err.code != ERROR_NOT_FOUND) {
        log_warn("%s", err.message);
    }
    member_leave_alone(roster, member);
    put_off_review(member, clock_steady_ns());
}

void member_leave_to_other(struct roster *roster, struct member *member, int64_t now_ns)
{
    target_disown(member->target);
    member_leave_alone(roster, member);
    put_off_review(member, now_ns);
}

/* As when the recording ends that had it sample. */
static bool has_agent_stopped(const struct roster *roster, struct member *member, int64_t now_ns)
{
    if (!member->is_left_to_agent || member->agent.name[0] == '\0' ||
        now_ns < member->agent_look_ns) {
        return false;
    }
    member->agent_look_ns = now_ns + AGENT_LOOK_NS;
    member->is_left_to_agent =
        (claim_of_pool(roster->dir_fd, &member->agent) & 1U << POOL_PROFILER_CPU) != 0;
    return !member->is_left_to_agent;
}

void member_inherit(struct member *member, pid_t parent_pid, const struct member *parent)
{
    member->ancestors[0] = parent_pid;
    if (parent == NULL) {
        return;
    }
    const struct identity *heritage = parent->heritage;
    const struct space *space = parent->space;
    if (parent->target != NULL) {
        heritage = target_identity(parent->target);
        space = target_space(parent->target);
    } else if (parent->review_every_ns != 0) {
        return; /* It was passed over, so its own ancestors do not stand for it. */
    }
    memcpy(member->ancestors + 1, parent->ancestors, sizeof member->ancestors - sizeof(pid_t));
    member->heritage = heritage == NULL ? NULL : g_memdup2(heritage, sizeof *heritage);
    member->space = space_copy(space, member->pid);
    if (space != NULL) {
        memcpy(member->program, parent->program, sizeof member->program);
    }
}

static bool ask_ancestors(const struct member *member, struct identity *identity)
{
    if (member->heritage != NULL) {
        *identity = *member->heritage;
        identity->pid = member->pid;
        identity->stat = (struct proc_stat){0};
        identity->awaits_names = false;
        return true;
    }
    const char *program = member->program[0] != '\0' ? member->program : NULL;
    for (int i = 0; i < MEMBER_ANCESTORS && member->ancestors[i] != 0; i++) {
        if (identity_inherit(identity, member->pid, program, member->ancestors[i])) {
            return true;
        }
    }
    return false;
}

/* One that had the agent may have sampled itself, and there is no asking it now. */
static bool identify_as_heir(const struct roster *roster, struct member *member,
                             struct identity *identity)
{
    if (!ask_ancestors(member, identity)) {
        return false;
    }
    if (member->space == NULL && member->program[0] == '\0') {
        struct space *space = space_new(identity->witness, roster->commons.cache);
        space_read(space);
        member->space = space_copy(space, member->pid);
        space_free(space);
    }
    if (member->space == NULL || space_has_file(member->space, CLAIM_AGENT_FILE)) {
        return false;
    }
    space_set_witness(member->space, identity->witness);
    return true;
}

static bool identify(const struct roster *roster, struct member *member, struct identity *identity)
{
    bool is_read =
        identity_read(identity, member->pid, roster->options->service, roster->options->labels);
    if (member->ancestors[0] == 0 || member->review_every_ns != 0) {
        return is_read;
    }
    /* It may have ended in the midst of the reading. */
    struct proc_stat stat;
    bool is_gone = !proc_stat(member->pid, &stat) || stat.is_exiting;
    return is_gone ? identify_as_heir(roster, member, identity) : is_read;
}

bool member_is_for_tracer(const struct roster *roster, const struct member *member)
{
    struct error ignored;
    return roster->options->selector != NULL && diagnostics_is_open(member->pid, &ignored) &&
           diagnostics_has_runtime(member->pid) && !claim_has_agents_pool(member->pid);
}

static bool judge_as(struct roster *roster, struct member *member, const struct identity *identity,
                     int64_t now_ns, struct error *err)
{
    const struct sampler_options *options = roster->options;
    member->stat = identity->stat;
    put_off_review(member, now_ns);
    if ((options->selector != NULL && !selector_matches(options->selector, identity)) ||
        member_is_for_tracer(roster, member)) {
        member_leave_alone(roster, member);
        return true;
    }
    if (member->target == NULL ||
        strcmp(target_identity(member->target)->labels, identity->labels) != 0) {
        end_target(roster, member);
        if (!start_target(roster, member, identity, err)) {
            member_leave_alone(roster, member);
            return false;
        }
    }
    /* Not otherwise: a program that sets its title may write over its environment. */
    if (!identity->awaits_names) {
        member->review_ns = INT64_MAX;
    }
    return true;
}

bool member_judge(struct roster *roster, struct member *member, int64_t now_ns, struct error *err)
{
    struct identity identity;
    return identify(roster, member, &identity) ? judge_as(roster, member, &identity, now_ns, err)
                                               : refusal_of_process(member->pid, ESRCH, err);
}

void member_review_as_heir(struct roster *roster, struct member *member, int64_t now_ns)
{
    struct identity identity;
    struct error ignored;
    if (member->review_every_ns == 0 && identify_as_heir(roster, member, &identity)) {
        (void)judge_as(roster, member, &identity, now_ns, &ignored);
    }
}

void member_review(struct roster *roster, struct member *member, int64_t now_ns)
{
    if (now_ns < member->review_ns && !has_agent_stopped(roster, member, now_ns)) {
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
    g_clear_pointer(&member->heritage, g_free);
    member->review_ns = 0;
    member->review_every_ns = 0;
}

bool member_has_ended(const struct member *member)
{
    return proc_has_ended(member->pid, member->stat.start_ticks);
}
