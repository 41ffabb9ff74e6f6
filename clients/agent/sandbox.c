#include "clients/agent/sandbox.h"

#include "clients/agent/agent.h"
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

REAL_DEFINE(prctl);
REAL_DEFINE(chroot);

static atomic_bool is_perf_fatal;

static bool survives_perf(void)
{
    /* With no exit signal, the program's wait() and its SIGCHLD handler never see this child. */
    long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child == 0) {
        (void)REAL(prctl)(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L);
        (void)syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0L);
        (void)syscall(SYS_exit_group, 0);
    }
    int status = -1;
    return child > 0 && waitpid((pid_t)child, &status, __WALL) == child && status == 0;
}

void sandbox_start(void)
{
    if (REAL(prctl)(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) != 0 && !survives_perf()) {
        atomic_store(&is_perf_fatal, true);
    }
}

bool sandbox_allows_perf(void)
{
    return !atomic_load(&is_perf_fatal);
}

/* All that a sample, a new thread or a forked child may need, with the arguments that filters
 * usually look at. */
static bool spares_sampling(const struct sock_fprog *filter)
{
    static const struct seccomp_call calls[] = {
        {SYS_rt_sigreturn, {0}},
        {SYS_rt_sigprocmask, {0}},
        {SYS_clock_gettime, {CLOCK_THREAD_CPUTIME_ID}},
        {SYS_gettid, {0}},
        {SYS_getpid, {0}},
        {SYS_getcpu, {0}},
        {SYS_getcwd, {0}},
        {SYS_getrusage, {0}},
        {SYS_prctl, {PR_GET_NAME}},
        {SYS_utimensat, {0}},
        {SYS_madvise, {0, 0, MADV_POPULATE_WRITE}},
        {SYS_mmap, {0}},
        {SYS_mremap, {0}},
        {SYS_mprotect, {0}},
        {SYS_munlock, {0}},
        {SYS_munmap, {0}},
        {SYS_sigaltstack, {0}},
        {SYS_timer_create, {0}},
        {SYS_timer_settime, {0}},
        {SYS_timer_delete, {0}},
        {SYS_openat, {0, 0, O_RDWR | O_CREAT}},
        {SYS_fcntl, {0, F_OFD_SETLK}},
        {SYS_fchmod, {0}},
        {SYS_ftruncate, {0}},
        {SYS_getrandom, {0}},
        {SYS_prlimit64, {0}},
    };
    for (size_t i = 0; i < sizeof calls / sizeof calls[0]; i++) {
        enum seccomp_verdict verdict = seccomp_judge(filter, &calls[i]);
        /* A handler cannot do without the first three. */
        if (verdict == SECCOMP_PUNISHES || (verdict == SECCOMP_REFUSES && i < 3)) {
            return false;
        }
    }
    return true;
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
    if (filter == NULL || !spares_sampling(filter)) {
        agent_stop(POOL_PROFILER_UNSUPPORTED, "it stopped when the program installed a seccomp "
                                              "filter that forbids the agent's system calls");
    } else if (seccomp_judge(filter, &(struct seccomp_call){SYS_perf_event_open, {0}}) ==
               SECCOMP_PUNISHES) {
        atomic_store(&is_perf_fatal, true);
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
