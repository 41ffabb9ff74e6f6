#include "collector/attach/wishes.h"

#include "common/base/clock.h"

/* Between looks for the pool of an agent that had none. */
#define LOOK_FIRST_NS (10 * NS_PER_MS)
#define LOOK_MAX_NS (250 * NS_PER_MS)

enum {
    CPU = 1U << POOL_PROFILER_CPU
};

static bool has_agent(const struct member *member)
{
    const struct space *space = target_space(member->target);
    return space != NULL && space_has_file(space, CLAIM_AGENT_FILE);
}

/* An agent gets the same wish, and runs it. Our `cpu` goes on until its own is seen to. */
static uint32_t profilers_for(const struct member *member)
{
    uint32_t own = target_own_profilers(member->target);
    uint32_t wished = pool_wish_profilers(member->wish);
    return wished != 0 && has_agent(member) ? own & (~wished | CPU) : own | wished;
}

static int64_t interval_for(const struct roster *roster, const struct member *member)
{
    int64_t own_ns = roster->options->interval_ns;
    if ((pool_wish_profilers(member->wish) & CPU) == 0) {
        return own_ns;
    }
    int64_t wished_ns =
        CLAMP(pool_wish_interval_ns(member->wish), POOL_INTERVAL_MIN_NS, POOL_INTERVAL_MAX_NS);
    return (target_own_profilers(member->target) & CPU) != 0 ? MIN(own_ns, wished_ns) : wished_ns;
}

struct survey {
    struct roster *roster;
    int64_t finest_ns;
};

static void follow_member(void *pid, void *value, void *context)
{
    (void)pid;
    struct member *member = value;
    struct survey *survey = context;
    struct roster *roster = survey->roster;
    if (member->target == NULL) {
        return;
    }
    uint64_t wish = target_wish(member->target);
    bool is_news = wish != 0 && wish != member->wish;
    if (is_news) {
        member->wish = wish;
    }
    int64_t interval_ns = interval_for(roster, member);
    survey->finest_ns = MIN(survey->finest_ns, interval_ns);
    if (is_news) {
        member_retune(roster, member, profilers_for(member),
                      roster->commons.is_by_thread ? interval_ns : roster->cpu_interval_ns);
    }
}

static void follow_cpus(void *pid, void *value, void *context)
{
    (void)pid;
    struct member *member = value;
    struct roster *roster = context;
    if (member->target != NULL) {
        member_retune(roster, member, target_profilers(member->target), roster->cpu_interval_ns);
    }
}

void wishes_follow(struct roster *roster, const GArray *cpu_events)
{
    struct survey survey = {roster, roster->options->interval_ns};
    g_hash_table_foreach(roster->members, follow_member, &survey);
    if (!roster->commons.is_by_thread && survey.finest_ns != roster->cpu_interval_ns) {
        roster->cpu_interval_ns = survey.finest_ns;
        rings_set_interval(cpu_events, survey.finest_ns);
        g_hash_table_foreach(roster->members, follow_cpus, roster);
    }
}

static uint32_t profilers_of_agent(const struct roster *roster, struct member *member,
                                   int64_t now_ns)
{
    if (member->agent.name[0] != '\0') {
        return claim_of_pool(roster->dir_fd, &member->agent);
    }
    if (now_ns < member->agent_look_ns) {
        return 0;
    }
    member->agent_look_every_ns =
        CLAMP(2 * member->agent_look_every_ns, LOOK_FIRST_NS, LOOK_MAX_NS);
    member->agent_look_ns = now_ns + member->agent_look_every_ns;
    return has_agent(member) ? claim_of_agent(roster->dir_fd, member->pid, &member->agent) : 0;
}

/* A host loads its runtime some tens of milliseconds after its start. */
static bool has_become_dotnet(const struct roster *roster, struct member *member, int64_t now_ns)
{
    if (now_ns < member->runtime_look_ns) {
        return false;
    }
    member->runtime_look_every_ns = MAX(2 * member->runtime_look_every_ns, LOOK_FIRST_NS);
    member->runtime_look_ns = now_ns + member->runtime_look_every_ns;
    return member_is_for_tracer(roster, member);
}

bool wishes_yield(struct roster *roster, struct member *member, int64_t now_ns)
{
    bool is_agents = (profilers_of_agent(roster, member, now_ns) & CPU) != 0;
    if (!is_agents && !has_become_dotnet(roster, member, now_ns)) {
        return false;
    }
    member_leave_to_other(roster, member, now_ns);
    member->is_left_to_agent = is_agents;
    return true;
}
