#include "clients/agent/sandbox.h"

#include "clients/agent/agent.h"
#include "clients/agent/aside.h"
#include "clients/agent/guard.h"
#include "clients/agent/real.h"
#include "clients/agent/seccomp.h"
#include "clients/agent/shared_pool.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_FD UINT64_MAX
#define STAY_OFF_VARIABLE "TAILRACE_AGENT"

REAL_DEFINE(prctl);
REAL_DEFINE(chroot);

/* The agent's calls, with the arguments that filters usually look at, and no effect. */
static const struct {
    enum sandbox_room room;
    struct seccomp_call call;
} needs[] = {
#ifdef SYS_access
    {SANDBOX_POOL, {SYS_access, {0}}},
    {SANDBOX_POOL, {SYS_readlink, {0}}},
    {SANDBOX_POOL, {SYS_unlink, {0}}},
#else
    {SANDBOX_POOL, {SYS_faccessat, {0}}},
    {SANDBOX_POOL, {SYS_readlinkat, {0}}},
    {SANDBOX_POOL, {SYS_unlinkat, {0}}},
#endif
    {SANDBOX_POOL, {SYS_openat, {NO_FD, 0, O_RDWR | O_CREAT}}},
    {SANDBOX_POOL, {SYS_newfstatat, {NO_FD}}},
    {SANDBOX_POOL, {SYS_read, {NO_FD}}},
    {SANDBOX_POOL, {SYS_close, {NO_FD}}},
    {SANDBOX_POOL, {SYS_fcntl, {NO_FD, F_OFD_SETLK}}},
    {SANDBOX_POOL, {SYS_fchmod, {NO_FD}}},
    {SANDBOX_POOL, {SYS_ftruncate, {NO_FD}}},
    {SANDBOX_POOL, {SYS_utimensat, {NO_FD}}},
    {SANDBOX_POOL, {SYS_getrandom, {0}}},
    {SANDBOX_POOL, {SYS_prlimit64, {0}}},
    {SANDBOX_POOL, {SYS_getpid, {0}}},
    {SANDBOX_POOL, {SYS_geteuid, {0}}},
    {SANDBOX_POOL, {SYS_getcwd, {0}}},
    {SANDBOX_POOL, {SYS_mmap, {0}}},
    {SANDBOX_POOL, {SYS_mremap, {0}}},
    {SANDBOX_POOL, {SYS_mprotect, {0}}},
    {SANDBOX_POOL, {SYS_madvise, {0, 0, MADV_POPULATE_WRITE}}},
    {SANDBOX_POOL, {SYS_munlock, {0}}},
    {SANDBOX_POOL, {SYS_munmap, {0}}},
    {SANDBOX_SAMPLING, {SYS_rt_sigprocmask, {0}}},
    {SANDBOX_SAMPLING, {SYS_clock_gettime, {CLOCK_THREAD_CPUTIME_ID}}},
    {SANDBOX_SAMPLING, {SYS_gettid, {0}}},
    {SANDBOX_SAMPLING, {SYS_getcpu, {0}}},
    {SANDBOX_SAMPLING, {SYS_getrusage, {0}}},
    {SANDBOX_SAMPLING, {SYS_prctl, {PR_GET_NAME}}},
    {SANDBOX_SAMPLING, {SYS_sigaltstack, {0}}},
    {SANDBOX_SAMPLING, {SYS_timer_create, {0}}},
    {SANDBOX_SAMPLING, {SYS_timer_settime, {0}}},
    {SANDBOX_SAMPLING, {SYS_timer_delete, {0}}},
    {SANDBOX_PERF, {SYS_fcntl, {NO_FD, F_SETOWN_EX}}},
    {SANDBOX_PERF, {SYS_fcntl, {NO_FD, F_SETSIG}}},
    {SANDBOX_PERF, {SYS_perf_event_open, {0}}},
    /* These do have an effect, so aside_run() itself rehearses them. */
    {SANDBOX_ASIDE, {SYS_clone, {ASIDE_CLONE_FLAGS}}},
    {SANDBOX_ASIDE, {SYS_close_range, {0, ~0U, CLOSE_RANGE_UNSHARE}}},
    {SANDBOX_ASIDE, {SYS_prctl, {PR_GET_DUMPABLE}}},
    {SANDBOX_ASIDE, {SYS_exit, {0}}},
    {SANDBOX_ASIDE, {SYS_wait4, {0, 0, __WALL}}},
};

static _Atomic(enum sandbox_room) known_room = SANDBOX_ASIDE;

enum sandbox_room sandbox_room(void)
{
    return atomic_load(&known_room);
}

static void ask_if_dumpable(void *unused)
{
    (void)unused;
    (void)REAL(prctl)(PR_GET_DUMPABLE, 0L, 0L, 0L, 0L);
}

static bool rehearse(enum sandbox_room room)
{
    (void)REAL(prctl)(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L);
    for (size_t i = 0; needs[i].room <= room && needs[i].room < SANDBOX_ASIDE; i++) {
        const uint64_t *arguments = needs[i].call.arguments;
        (void)syscall(needs[i].call.number, arguments[0], arguments[1], arguments[2], 0L, 0L, 0L);
    }
    return room < SANDBOX_ASIDE || aside_run(ask_if_dumpable, NULL);
}

static bool survives(enum sandbox_room room)
{
    /* With no exit signal, the program's wait() and its SIGCHLD handler never see this child. */
    long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child == 0) {
        (void)syscall(SYS_exit_group, rehearse(room) ? 0 : 1);
    }
    /* With no child to ask, all but the call that filters commonly punish is taken to be safe. */
    if (child < 0) {
        return room < SANDBOX_PERF;
    }
    int status = -1;
    return waitpid((pid_t)child, &status, __WALL) == child && status == 0;
}

bool sandbox_is_told_to_stay_off(void)
{
    const char *value = settings_variable(STAY_OFF_VARIABLE, "");
    value += strspn(value, " \t");
    return strcspn(value, " \t") == strlen("off") && strncasecmp(value, "off", strlen("off")) == 0;
}

void sandbox_start(void)
{
    if (REAL(prctl)(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) == 0) {
        return;
    }
    enum sandbox_room room = SANDBOX_ASIDE;
    while (room > SANDBOX_NOTHING && !survives(room)) {
        room--;
    }
    atomic_store(&known_room, room);
}

static enum seccomp_verdict judge(const struct sock_fprog *filter, int number)
{
    return seccomp_judge(filter, &(struct seccomp_call){.number = number});
}

static enum sandbox_room room_under(const struct sock_fprog *filter)
{
    /* A handler cannot even have these fail. */
    bool can_handle = judge(filter, SYS_rt_sigreturn) == SECCOMP_ALLOWS &&
                      judge(filter, SYS_rt_sigprocmask) == SECCOMP_ALLOWS &&
                      judge(filter, SYS_clock_gettime) != SECCOMP_REFUSES;
    enum sandbox_room room = can_handle ? sandbox_room() : SANDBOX_NOTHING;
    for (size_t i = 0; i < sizeof needs / sizeof needs[0] && needs[i].room <= room; i++) {
        if (seccomp_judge(filter, &needs[i].call) == SECCOMP_PUNISHES) {
            room = needs[i].room - 1;
        }
    }
    return room;
}

/* The filter outlives an exec, after which the agent could learn of it only by a rehearsal. */
static void spare_later_programs(void)
{
    static char off[] = STAY_OFF_VARIABLE "=off";
    size_t count = 0;
    bool is_set = false;
    /* In place if it can be, for a program that passes on the array that main() got. */
    for (; environ != NULL && environ[count] != NULL; count++) {
        if (settings_starts_with(environ[count], "TAILRACE_PROFILE=") ||
            settings_starts_with(environ[count], STAY_OFF_VARIABLE "=")) {
            environ[count] = off;
            is_set = true;
        }
    }
    char **longer = is_set || count == 0 ? NULL
                                         : own_map_sparse((count + 2) * sizeof *longer,
                                                          MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (longer != NULL) {
        memcpy(longer, environ, count * sizeof *longer);
        longer[count] = off;
        environ = longer;
    }
}

/* `filter` is NULL for strict mode. */
static void prepare_for(const struct sock_fprog *filter)
{
    struct guard guard;
    if (!agent_is_running() || getpid() != agent.pid || !guard_enter(&guard)) {
        return;
    }
    /* A forked child may have no other chance to make its pool, or to say why it has no samples. */
    shared_pool_get();
    atomic_store(&known_room, filter == NULL ? SANDBOX_NOTHING : room_under(filter));
    if (sandbox_room() < SANDBOX_SAMPLING) {
        agent_stop(SANDBOX_REASON);
    }
    if (filter != NULL && (judge(filter, SYS_clone) == SECCOMP_PUNISHES ||
                           judge(filter, SYS_wait4) == SECCOMP_PUNISHES ||
                           judge(filter, SYS_rt_sigreturn) != SECCOMP_ALLOWS)) {
        spare_later_programs();
    }
    guard_leave(&guard);
}

/* libseccomp finds out what the kernel supports by calls that are meant to fail: strict mode with a
 * flag, and a filter that is NULL. */
void sandbox_inspect_call(long number, long first, long second, long third)
{
    bool is_prctl = number == SYS_prctl && (int)first == PR_SET_SECCOMP;
    bool is_seccomp = number == SYS_seccomp;
    if ((is_prctl && (int)second == SECCOMP_MODE_STRICT) ||
        (is_seccomp && (int)first == SECCOMP_SET_MODE_STRICT && (int)second == 0)) {
        prepare_for(NULL);
    } else if (third != 0 && ((is_prctl && (int)second == SECCOMP_MODE_FILTER) ||
                              (is_seccomp && (int)first == SECCOMP_SET_MODE_FILTER))) {
        prepare_for((const struct sock_fprog *)third);
    }
}

EXPORT int wrap_prctl(int option, long a, long b, long c, long d) __asm__("prctl");

int wrap_prctl(int option, long a, long b, long c, long d)
{
    sandbox_notice_call(SYS_prctl, option, a, b);
    return REAL(prctl)(option, a, b, c, d);
}

/* A forked child makes its pool while it still can. */
EXPORT int chroot(const char *path)
{
    struct guard guard;
    if (agent_is_running() && getpid() == agent.pid && guard_enter(&guard)) {
        shared_pool_get();
        guard_leave(&guard);
    }
    return REAL(chroot)(path);
}
