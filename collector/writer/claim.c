#include "collector/writer/claim.h"

#include "collector/proc/maps.h"
#include "common/base/file.h"
#include "proto/pool_profile.h"
#include "proto/run_dir.h"

#include <fcntl.h>
#include <unistd.h>

#if defined(__x86_64__)
#define LOADER_FILE "/ld-linux-x86-64.so.2"
#else
#define LOADER_FILE "/ld-linux-aarch64.so.1"
#endif

enum {
    PID_BITS = 22,
    POOLS_MAX = 8, /* Of one process, that are looked at. */
};

static struct flock byte_lock(short type, int64_t claim)
{
    return (struct flock){.l_type = type, .l_start = claim, .l_len = 1};
}

int64_t claim_take(int dir_fd, pid_t pid)
{
    /* The innermost namespace and pid are the same from wherever the process is seen. */
    pid_t own_pid = proc_inner_pid(pid);
    uint64_t namespace = proc_namespace(pid, "pid") & UINT32_MAX;
    int64_t claim = (int64_t)(namespace << PID_BITS | (uint64_t)(own_pid != 0 ? own_pid : pid));
    /* A directory takes only shared locks, so each takes one and then looks for others. */
    struct flock ours = byte_lock(F_RDLCK, claim);
    struct flock others = byte_lock(F_WRLCK, claim);
    if (fcntl(dir_fd, F_OFD_SETLK, &ours) == 0 && fcntl(dir_fd, F_OFD_GETLK, &others) == 0 &&
        others.l_type != F_UNLCK) {
        claim_release(dir_fd, claim);
        return 0;
    }
    return claim;
}

void claim_release(int dir_fd, int64_t claim)
{
    struct flock lock = byte_lock(F_UNLCK, claim);
    if (claim != 0) {
        (void)fcntl(dir_fd, F_OFD_SETLK, &lock);
    }
}

/* A collector has every pool mapped, and `attach` that of its target. */
static bool read_agents_pool(int dir_fd, const char *name, uint64_t own_pid, uint32_t *profilers)
{
    int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    struct {
        struct pool_header header;
        struct pool_profile profile;
    } pool;
    bool is_agents = file_read_at(fd, &pool, sizeof pool, 0) == sizeof pool &&
                     pool.header.has_profile != 0 && pool.profile.is_attached == 0 &&
                     (uint64_t)pool.header.identity.pid == own_pid;
    (void)close(fd);
    for (int profiler = 0; is_agents && profiler < POOL_PROFILERS; profiler++) {
        uint32_t state = pool.profile.reports[profiler].state;
        *profilers |= (uint32_t)(state == POOL_PROFILER_ON || state == POOL_PROFILER_DEGRADED)
                      << profiler;
    }
    return is_agents;
}

uint32_t claim_of_pool(int dir_fd, const struct agent_pool *pool)
{
    uint32_t profilers = 0;
    (void)read_agents_pool(dir_fd, pool->name, pool->own_pid, &profilers);
    return profilers;
}

static bool keeps_agent_off(const GString *environment)
{
    g_autofree char *value = g_strdup(proc_variable(environment, "TAILRACE_AGENT"));
    return value != NULL && g_ascii_strcasecmp(g_strstrip(value), "off") == 0;
}

/* A program that is starting, or a forked child before its first sample, has no pool yet. */
static uint32_t profilers_to_come(pid_t pid)
{
    g_autoptr(GString) environment = proc_read(proc_path(pid, "environ").text);
    const char *wanted = proc_variable(environment, "TAILRACE_PROFILE");
    const char *preloaded = proc_variable(environment, "LD_PRELOAD");
    uint32_t profilers = 0;
    if (wanted != NULL && !keeps_agent_off(environment)) {
        /* A static program has no loader, and ignores LD_PRELOAD. */
        if (maps_have_file(pid, CLAIM_AGENT_FILE) ||
            (maps_have_file(pid, LOADER_FILE) && preloaded != NULL &&
             strstr(preloaded, "tailrace-agent") != NULL)) {
            (void)pool_profilers_parse(wanted, &profilers);
        }
    }
    return profilers;
}

bool claim_has_agents_pool(pid_t pid)
{
    return maps_have_file(pid, CLAIM_AGENT_FILE) && maps_have_file(pid, RUN_DIR_POOL_SUFFIX);
}

uint32_t claim_of_agent(int dir_fd, pid_t pid, struct agent_pool *pool)
{
    *pool = (struct agent_pool){0};
    g_autoptr(GPtrArray) names = maps_list_names(pid, RUN_DIR_POOL_SUFFIX);
    pool->own_pid = names->len > 0 ? proc_inner_pid(pid) : 0;
    uint32_t profilers = 0;
    for (guint i = 0; i < MIN(names->len, POOLS_MAX); i++) {
        if (read_agents_pool(dir_fd, names->pdata[i], pool->own_pid, &profilers)) {
            g_strlcpy(pool->name, names->pdata[i], sizeof pool->name);
        }
    }
    /* Until a forked child has a pool, it has its parent's mapped. */
    return pool->name[0] != '\0' ? profilers : profilers_to_come(pid);
}
