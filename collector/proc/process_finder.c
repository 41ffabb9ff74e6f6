#include "collector/proc/process_finder.h"

#include "common/base/clock.h"
#include "common/base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORGET_EVERY_NS NS_PER_SECOND

struct listed_process {
    int pid;
    ino_t inode; /* Of its directory: a reused pid gets another. */
    uint64_t pid_namespace;
    uint64_t mount_namespace;
    int64_t inner_pid;
};

struct process_finder {
    uint64_t pid_namespace; /* The one that /proc shows, if that is ours; else 0. */
    GMutex lock;
    GHashTable *listed;       /* Of struct listed_process, by a pointer to the pid. */
    GHashTable *by_inner_pid; /* A set of the same. */
    int64_t scanned_ns;
    int64_t forgot_ns;
};

static uint64_t inode_of(int dir_fd, const char *path)
{
    struct stat status;
    return fstatat(dir_fd, path, &status, 0) == 0 ? status.st_ino : 0;
}

static GHashTable *new_listing(void)
{
    return g_hash_table_new_full(g_int_hash, g_int_equal, NULL, g_free);
}

static guint hash_inner_pid(const void *data)
{
    const struct listed_process *process = data;
    return (guint)(process->pid_namespace * 31 + process->inner_pid);
}

static gboolean is_same_inner_pid(const void *a, const void *b)
{
    const struct listed_process *first = a;
    const struct listed_process *second = b;
    return first->inner_pid == second->inner_pid && first->pid_namespace == second->pid_namespace;
}

struct process_finder *process_finder_new(void)
{
    struct process_finder *finder = g_new0(struct process_finder, 1);
    int self_fd = open("/proc/self", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (self_fd >= 0) {
        uint64_t pids[PROC_PID_LEVELS_MAX];
        if (proc_status_numbers(self_fd, "NSpid", pids, PROC_PID_LEVELS_MAX) == 1) {
            finder->pid_namespace = inode_of(self_fd, "ns/pid");
        }
        (void)close(self_fd);
    }
    finder->listed = new_listing();
    finder->by_inner_pid = g_hash_table_new(hash_inner_pid, is_same_inner_pid);
    g_mutex_init(&finder->lock);
    return finder;
}

void process_finder_free(struct process_finder *finder)
{
    if (finder != NULL) {
        g_hash_table_unref(finder->by_inner_pid);
        g_hash_table_unref(finder->listed);
        g_mutex_clear(&finder->lock);
        g_free(finder);
    }
}

bool process_finder_has_our_pids(const struct process_finder *finder)
{
    return finder->pid_namespace != 0;
}

static bool runs_as(const GString *status, uid_t user)
{
    uint64_t uids[3];
    return proc_status_parse(status, "Uid", uids, 3) == 3 && uids[0] == user && uids[1] == user &&
           uids[2] == user;
}

static bool is_claimed(const struct process_finder *finder, int process_fd,
                       const struct process_claim *claim)
{
    g_autoptr(GString) status = proc_read_at(process_fd, "status");
    uint64_t pids[PROC_PID_LEVELS_MAX];
    size_t levels = proc_status_parse(status, "NSpid", pids, PROC_PID_LEVELS_MAX);
    /* Its namespace can be read only by those who may trace it. */
    uint64_t namespace = levels == 1 ? finder->pid_namespace : inode_of(process_fd, "ns/pid");
    return levels > 0 && pids[levels - 1] == (uint64_t)claim->pid &&
           namespace == claim->pid_namespace &&
           (claim->owner == 0 || runs_as(status, claim->owner)) &&
           proc_started_ns(process_fd) <= claim->listed_ns;
}

static int open_if_claimed(const struct process_finder *finder, int64_t pid,
                           const struct process_claim *claim)
{
    int fd = pid == (pid_t)pid ? proc_open((pid_t)pid) : -1;
    if (fd >= 0 && !is_claimed(finder, fd, claim)) {
        file_close(&fd);
    }
    return fd;
}

static struct listed_process *describe(int pid, ino_t inode)
{
    struct listed_process *process = g_new(struct listed_process, 1);
    *process = (struct listed_process){.pid = pid, .inode = inode};
    int fd = proc_open(pid);
    if (fd >= 0) {
        uint64_t pids[PROC_PID_LEVELS_MAX];
        size_t levels = proc_status_numbers(fd, "NSpid", pids, PROC_PID_LEVELS_MAX);
        process->inner_pid = levels == 0 ? 0 : (int64_t)pids[levels - 1];
        process->pid_namespace = inode_of(fd, "ns/pid");
        process->mount_namespace = inode_of(fd, "ns/mnt");
        (void)close(fd);
    }
    return process;
}

/* A process keeps its pids for life, so only new ones are read. */
static void scan(struct process_finder *finder)
{
    finder->scanned_ns = proc_clock_ns();
    g_hash_table_remove_all(finder->by_inner_pid);
    DIR *proc = opendir("/proc");
    if (proc == NULL) {
        return;
    }
    GHashTable *listed = new_listing();
    for (const struct dirent *entry = readdir(proc); entry != NULL; entry = readdir(proc)) {
        int pid = (int)g_ascii_strtoll(entry->d_name, NULL, 10);
        if (pid <= 0 || g_hash_table_contains(listed, &pid)) {
            continue;
        }
        struct listed_process *process = g_hash_table_lookup(finder->listed, &pid);
        if (process != NULL && process->inode == entry->d_ino) {
            g_hash_table_steal(finder->listed, &pid);
        } else {
            process = describe(pid, entry->d_ino);
        }
        g_hash_table_insert(listed, &process->pid, process);
        g_hash_table_add(finder->by_inner_pid, process);
    }
    (void)closedir(proc);
    g_hash_table_unref(finder->listed);
    finder->listed = listed;
}

static int outer_pid(struct process_finder *finder, const struct process_claim *claim)
{
    g_mutex_lock(&finder->lock);
    if (finder->scanned_ns < claim->listed_ns) {
        scan(finder);
    }
    struct listed_process wanted = {.pid_namespace = claim->pid_namespace, .inner_pid = claim->pid};
    const struct listed_process *process = g_hash_table_lookup(finder->by_inner_pid, &wanted);
    int pid = process == NULL ? 0 : process->pid;
    g_mutex_unlock(&finder->lock);
    return pid;
}

int process_finder_open(struct process_finder *finder, const struct process_claim *claim,
                        struct error *err)
{
    if (!claim->was_alive) {
        error_set(err, ERROR_NOT_FOUND, "the process has ended");
        return -1;
    }
    if (claim->pid_namespace == 0) {
        error_set(err, ERROR_NOT_FOUND, "the process has no /proc to tell its pid namespace by");
        return -1;
    }
    bool is_ours = claim->pid_namespace == finder->pid_namespace;
    int fd = open_if_claimed(finder, is_ours ? claim->pid : outer_pid(finder, claim), claim);
    if (fd < 0) {
        error_set(err, ERROR_NOT_FOUND, "%s",
                  is_ours ? "the process has ended, or runs as another user than its pool's owner"
                          : "the process is in a pid namespace that the collector cannot see into");
    }
    return fd;
}

static int open_root_in(int pid, uint64_t mount_namespace)
{
    int fd = proc_open(pid);
    if (fd < 0) {
        return -1;
    }
    int root_fd = inode_of(fd, "ns/mnt") == mount_namespace
                      ? openat(fd, "root", O_PATH | O_DIRECTORY | O_CLOEXEC)
                      : -1;
    (void)close(fd);
    return root_fd;
}

static int open_listed_root(struct process_finder *finder, uint64_t mount_namespace)
{
    GHashTableIter all;
    void *value;
    int fd = -1;
    g_hash_table_iter_init(&all, finder->listed);
    while (fd < 0 && g_hash_table_iter_next(&all, NULL, &value)) {
        const struct listed_process *process = value;
        if (process->mount_namespace == mount_namespace) {
            fd = open_root_in(process->pid, mount_namespace);
        }
    }
    return fd;
}

int process_finder_open_shared_root(struct process_finder *finder,
                                    const struct process_claim *claim)
{
    if (claim->mount_namespace == 0) {
        return -1;
    }
    g_mutex_lock(&finder->lock);
    int fd = open_listed_root(finder, claim->mount_namespace);
    if (fd < 0 && finder->scanned_ns < claim->listed_ns) {
        /* Now and then afresh, since a process may have moved to another mount namespace. */
        if (claim->listed_ns - finder->forgot_ns > FORGET_EVERY_NS) {
            finder->forgot_ns = claim->listed_ns;
            g_hash_table_remove_all(finder->listed);
        }
        scan(finder);
        fd = open_listed_root(finder, claim->mount_namespace);
    }
    g_mutex_unlock(&finder->lock);
    return fd;
}
