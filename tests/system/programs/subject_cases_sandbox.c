/* Programs under seccomp filters. */
#include "tests/system/programs/subject.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void forbid(long call, long action)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1),
        BPF_STMT(BPF_RET, action),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){4, steps}) == 0);
}

/* Runs the shell command in COMMAND, where perf_event_open fails or, given 1, kills. Given 2,
 * timer_create kills, given 3, clone does, and given 4, close_range. */
SCENARIO(filtered)
{
    const long calls[] = {SYS_perf_event_open, SYS_perf_event_open, SYS_timer_create, SYS_clone,
                          SYS_close_range};
    forbid(calls[numbers[0]],
           numbers[0] == 0 ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS);
    execl("/bin/sh", "sh", "-c", "eval \"$COMMAND\"", NULL);
}

NAMED static void *in_sandbox(void *unused)
{
    subject_burn_ms(100);
    return unused;
}

/* Kills itself for perf_event_open or, given 1, for returning from a signal handler. */
SCENARIO(enter_sandbox)
{
    subject_burn_ms(20);
    forbid(numbers[0] == 1 ? SYS_rt_sigreturn : SYS_perf_event_open, SECCOMP_RET_KILL_PROCESS);
    subject_burn_ms(20);
    scenario_threads(1, in_sandbox);
}
