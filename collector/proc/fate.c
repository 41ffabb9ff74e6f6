#include "collector/proc/fate.h"

#include <glib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

/* The kernel's struct pidfd_info, which the headers that we build with may lack. */
struct exit_info {
    uint64_t mask;
    uint32_t others[13];
    int32_t status;
};

#define GET_EXIT_INFO _IOWR(0xFF, 11, struct exit_info)

enum {
    HAS_EXIT_STATUS = 1 << 3,
    /* Older kernels may give the first thread's status for the process's. After pthread_exit that
     * is 0, however the others end. */
    WHOLE_STATUS_IN_PROC_SINCE = 517,
    WHOLE_STATUS_IN_PIDFD_SINCE = 703,
};

struct fate {
    pid_t pid; /* As /proc shows it. */
    uint64_t start_ticks;
    int pidfd; /* Or -1. */
    unsigned *spare_fds;
    enum fate_verdict verdict;
};

/* 517 is Linux 5.17. */
static uint64_t kernel_version(void)
{
    struct utsname system = {0};
    (void)uname(&system);
    char *rest = NULL;
    uint64_t major = g_ascii_strtoull(system.release, &rest, 10);
    return major * 100 + (*rest == '.' ? g_ascii_strtoull(rest + 1, NULL, 10) : 0);
}

static bool ask_pidfd(int pidfd, struct exit_info *info)
{
    *info = (struct exit_info){.mask = HAS_EXIT_STATUS};
    return ioctl(pidfd, GET_EXIT_INFO, info) == 0;
}

/* A kernel or a seccomp filter may refuse either call. */
static void take_pidfd(struct fate *fate)
{
    int pidfd = (int)syscall(SYS_pidfd_open, fate->pid, 0);
    struct exit_info info;
    if (pidfd >= 0 && ask_pidfd(pidfd, &info)) {
        fate->pidfd = pidfd;
        --*fate->spare_fds;
    } else if (pidfd >= 0) {
        (void)close(pidfd);
    }
}

static void drop_pidfd(struct fate *fate)
{
    if (fate->pidfd >= 0) {
        (void)close(fate->pidfd);
        fate->pidfd = -1;
        ++*fate->spare_fds;
    }
}

struct fate *fate_follow(struct process_finder *finder, const struct process_claim *claim,
                         unsigned *spare_fds)
{
    struct error ignored;
    int process_fd = process_finder_open(finder, claim, &ignored);
    if (process_fd < 0) {
        return NULL;
    }
    uint64_t pid = 0;
    (void)proc_status_numbers(process_fd, "Pid", &pid, 1);
    (void)close(process_fd);
    if (pid == 0) {
        return NULL;
    }
    struct fate *fate = g_new0(struct fate, 1);
    fate->pid = (pid_t)pid;
    fate->pidfd = -1;
    fate->spare_fds = spare_fds;
    if (*spare_fds > 0 && process_finder_has_our_pids(finder)) {
        take_pidfd(fate);
    }
    struct proc_stat stat;
    fate->start_ticks = proc_stat(fate->pid, &stat) ? stat.start_ticks : UINT64_MAX;
    return fate;
}

void fate_free(struct fate *fate)
{
    if (fate != NULL) {
        drop_pidfd(fate);
        g_free(fate);
    }
}

static enum fate_verdict judge_status(int status, bool is_zero_true)
{
    if (WIFSIGNALED(status)) {
        return FATE_SIGNALLED;
    }
    return status != 0 || is_zero_true ? FATE_CLEAN : FATE_UNKNOWN;
}

/* A process that dies has begun to exit, and has its status, before it lets go of its memory. */
static enum fate_verdict judge_by_proc(const struct fate *fate)
{
    struct proc_stat stat;
    if (!proc_stat(fate->pid, &stat) || stat.start_ticks != fate->start_ticks) {
        return FATE_UNKNOWN;
    }
    if (!stat.is_leader_ending) {
        return FATE_CLEAN;
    }
    /* The status reads as 0 for those who may not trace it, as its namespace does. */
    return judge_status(stat.exit_status, kernel_version() >= WHOLE_STATUS_IN_PROC_SINCE &&
                                              proc_namespace(fate->pid, "pid") != 0);
}

static enum fate_verdict judge_by_pidfd(const struct fate *fate)
{
    struct exit_info info;
    if (fate->pidfd < 0 || !ask_pidfd(fate->pidfd, &info) || (info.mask & HAS_EXIT_STATUS) == 0) {
        return FATE_UNKNOWN;
    }
    return judge_status(info.status, kernel_version() >= WHOLE_STATUS_IN_PIDFD_SINCE);
}

enum fate_verdict fate_judge(struct fate *fate)
{
    if (fate == NULL) {
        return FATE_UNKNOWN;
    }
    /* In this order, since the pidfd has the status from when /proc no longer does. */
    if (fate->verdict == FATE_UNKNOWN) {
        fate->verdict = judge_by_proc(fate);
    }
    if (fate->verdict == FATE_UNKNOWN) {
        fate->verdict = judge_by_pidfd(fate);
    }
    if (fate->verdict != FATE_UNKNOWN) {
        drop_pidfd(fate);
    }
    return fate->verdict;
}
