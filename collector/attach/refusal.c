#include "collector/attach/refusal.h"

#include "collector/proc/proc.h"
#include "common/base/units.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIVILEGE "run as root with CAP_PERFMON and CAP_SYS_PTRACE"

enum {
    PARANOIA_USUAL = 2,
    STATUS_IDS = 3, /* Real, effective and saved. */
};

static bool has_capability(int capability)
{
    return (proc_status(getpid(), "CapEff") >> capability & 1) != 0;
}

bool refusal_explain(struct perf_rights rights, int cause, struct error *err)
{
    bool is_denied = cause == EACCES || cause == EPERM;
    /* The setting answers EACCES, so EPERM is a filter's. */
    if (cause == EACCES && rights.paranoia > PARANOIA_USUAL && !rights.has_admin) {
        return error_set(err, ERROR_IO,
                         "perf events are denied: kernel.perf_event_paranoid is %d, at which "
                         "Debian's and Ubuntu's kernels keep them from %s; run 'sysctl "
                         "kernel.perf_event_paranoid=2', or run as root with CAP_SYS_ADMIN",
                         rights.paranoia,
                         rights.has_perfmon ? "even those with CAP_PERFMON" : "ordinary users");
    }
    if ((is_denied || cause == ENOSYS) && rights.has_seccomp) {
        return error_set(err, ERROR_IO,
                         "a seccomp filter denies perf_event_open; in a container, add the "
                         "capability PERFMON or allow that call in its profile, and under systemd, "
                         "add SystemCallFilter=perf_event_open");
    }
    if (cause == ENOSYS || cause == ENOENT) {
        return error_set(err, ERROR_IO, "this kernel was built without CONFIG_PERF_EVENTS");
    }
    if (is_denied) {
        return error_set(err, ERROR_IO,
                         "perf events are denied, though kernel.perf_event_paranoid is %d; a "
                         "security module such as SELinux or AppArmor has to allow them",
                         rights.paranoia);
    }
    return error_set(err, ERROR_IO, "cannot open a perf event: %s%s", g_strerror(cause),
                     cause == EMFILE ? "; raise 'ulimit -n'" : "");
}

bool refusal_of_events(int cause, struct error *err)
{
    g_autoptr(GString) setting = proc_read("/proc/sys/kernel/perf_event_paranoid");
    struct perf_rights rights = {
        .paranoia = setting == NULL ? PARANOIA_USUAL : (int)g_ascii_strtoll(setting->str, NULL, 10),
        .has_perfmon = has_capability(CAP_PERFMON) || has_capability(CAP_SYS_ADMIN),
        .has_admin = has_capability(CAP_SYS_ADMIN),
        .has_seccomp = proc_status(getpid(), "Seccomp") != 0,
    };
    return refusal_explain(rights, cause, err);
}

bool refusal_of_memory(int cause, uint64_t ring_bytes, struct error *err)
{
    struct rlimit limit = {0};
    if (cause != EPERM || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) {
        return error_set(err, ERROR_LIMIT, "cannot map a buffer for samples: %s",
                         g_strerror(cause));
    }
    return error_set(err, ERROR_LIMIT,
                     "cannot lock %s for each CPU's samples: this user's other profilers have used "
                     "up kernel.perf_event_mlock_kb, and the limit on locked memory is %s; raise "
                     "'ulimit -l', or run with CAP_IPC_LOCK",
                     units_format_size(ring_bytes).text, units_format_size(limit.rlim_cur).text);
}

/* The first of its user or group ids that is not `ours`, or else `ours`. */
static uint64_t foreign_id(pid_t pid, const char *key, uint64_t ours)
{
    g_autoptr(GString) status = proc_read(proc_path(pid, "status").text);
    uint64_t ids[STATUS_IDS] = {0};
    (void)proc_status_parse(status, key, ids, STATUS_IDS);
    for (int i = 0; i < STATUS_IDS; i++) {
        if (ids[i] != ours) {
            return ids[i];
        }
    }
    return ours;
}

static char *describe_obstacle(pid_t pid)
{
    uint64_t uid = foreign_id(pid, "Uid", getuid());
    uint64_t gid = foreign_id(pid, "Gid", getgid());
    struct stat status;
    if (has_capability(CAP_SYS_PTRACE)) {
        return g_strdup("it is outside our user namespace, or a security module such as SELinux or "
                        "AppArmor keeps us from reading it; run unconfined on the host");
    }
    if (uid != getuid()) {
        return g_strdup_printf("it belongs to another user (uid %u); be that user, or " PRIVILEGE,
                               (unsigned)uid);
    }
    if (gid != getgid()) {
        return g_strdup_printf("it runs in another group (gid %u); " PRIVILEGE, (unsigned)gid);
    }
    if ((proc_status(pid, "CapPrm") & ~proc_status(getpid(), "CapEff")) != 0) {
        return g_strdup("it has capabilities that we lack; " PRIVILEGE);
    }
    /* Root comes to own the files of a process that may not be dumped. */
    if (stat(proc_path(pid, "maps").text, &status) == 0 && status.st_uid == 0) {
        return g_strdup("it is not dumpable, as after changing its user or calling "
                        "prctl(PR_SET_DUMPABLE); " PRIVILEGE);
    }
    return g_strdup("a security module such as SELinux or AppArmor keeps us from reading it");
}

bool refusal_of_process(pid_t pid, int cause, struct error *err)
{
    if (cause == ESRCH || cause == ENOENT) {
        return error_set(err, ERROR_NOT_FOUND, "process %d has ended", pid);
    }
    if (cause != EACCES && cause != EPERM) {
        return error_set(err, ERROR_IO, "cannot sample process %d: %s%s", pid, g_strerror(cause),
                         cause == EMFILE ? "; raise 'ulimit -n'" : "");
    }
    g_autofree char *obstacle = describe_obstacle(pid);
    return error_set(err, ERROR_IO, "may not sample process %d: %s", pid, obstacle);
}
